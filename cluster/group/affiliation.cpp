#include "cluster/group/affiliation.h"

#include <pwd.h>
#include <unistd.h>

#include <array>

#include "facts/launch/task_launchers.h"
#include "system/crypto.h"
#include "system/process/child_task.h"

namespace ddpdoctor {
namespace {

// A directory service may not answer.
std::string own_user_name(Duration limit) {
  const auto look_up = [](const auto& report) {
    if (const passwd* entry = ::getpwuid(::geteuid())) report(std::string(entry->pw_name));
  };
  return run_in_child<std::string>(Clock::now() + limit, look_up).value;
}

std::string shared_by_tasks(const Launch& launch, const Environment& environment) {
  const auto* launcher = task_launcher_named(launch.task_launcher);
  if (launcher == nullptr || !launch.shares_a_terminal()) return "";
  std::string values(launcher->name);
  for (const auto& name : words(launcher->job)) values += "\n" + value_of(environment, name);
  return values;
}

std::string rdzv_id_of(const Launch& launch, const Environment& environment) {
  if (launch.under_agent) return value_of(environment, "TORCHELASTIC_RUN_ID");
  // Only c10d lets jobs share an endpoint. Otherwise an id that was left out is a slip, which the rules will name.
  return launch.rdzv_id.value.empty() && launch.launcher == Launcher::torchrun_c10d ? "none" : launch.rdzv_id.value;
}

}  // namespace

std::optional<Objection> Affiliation::objection_to(const Affiliation& other) const {
  const auto differ = [](const std::string& a, const std::string& b) { return !a.empty() && !b.empty() && a != b; };
  // One person often has different uids on different machines, and the first users of two machines the same.
  if (user.empty() || other.user.empty() ? uid != other.uid : user != other.user) return Objection::user;
  if (launcher != other.launcher || differ(allocation, other.allocation)) return Objection::job;
  return differ(rdzv_id, other.rdzv_id) ? std::optional(Objection::rdzv_id) : std::nullopt;
}

std::string Affiliation::group_name() const {
  return sign("group", join({user_text(), allocation, launcher, rdzv_id, master}, "\n")).substr(0, random_id_length);
}

std::string Affiliation::user_text() const { return user.empty() && uid ? "uid " + std::to_string(*uid) : user; }

Affiliation affiliation_of(const Launch& launch, const Environment& environment, const std::string& token,
                           Duration limit) {
  const auto digest = [&](const std::string& text) { return text.empty() ? "" : sign(token, "affiliation " + text); };
  Affiliation own{.launcher = digest(shared_by_tasks(launch, environment)),
                  .rdzv_id = digest(rdzv_id_of(launch, environment)),
                  .master = digest(launch.host.value)};
  if (!token.empty()) return own;
  own.uid = ::geteuid();
  if (launch.launcher != Launcher::alone) own.user = own_user_name(limit);
  // An elastic job takes its nodes from any allocation.
  if (launch.launcher != Launcher::torchrun_c10d && !launch.under_agent && !launch.shares_a_terminal())
    own.allocation = digest(value_of(environment, "SLURM_JOB_ID"));
  return own;
}

std::string objection_text(Objection objection) {
  constexpr std::array texts{"the tokens differ",
                             "the versions of ddpdoctor differ",
                             "the group is full",
                             "it is a run of one node by itself",
                             "the group is complete already",
                             "the users differ",
                             "they were started in different jobs",
                             "the values of --rdzv-id differ",
                             "the master addresses differ"};
  return texts.at(static_cast<std::size_t>(objection));
}

}  // namespace ddpdoctor
