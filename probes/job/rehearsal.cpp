#include "probes/job/rehearsal.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "system/codec.h"
#include "system/files.h"
#include "system/network/socket.h"
#include "system/process/owned_processes.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view stand_in_script =
#include "probes/job/rehearsal.py.inc"
#include "system/containers.h"
    ;

// The stand-ins' files, which go with it.
class Scratch {
 public:
  Scratch(const JobCommand& command, const Launch& launch, const std::string& id) {
    const auto wanted = value_of(process_environment(), "TMPDIR");
    auto folder = command.absolute(wanted.empty() ? "/tmp" : wanted) + "/ddpdoctor-XXXXXX";
    if (::mkdtemp(folder.data()) == nullptr) {
      error_ = fmt::format("no folder can be made in {}: {}", shown(parent_folder(folder)), error_text(errno));
      return;
    }
    files_ = {.folder = folder, .script = folder + "/rehearsal.py"};
    if (!launch.store_file.empty()) files_.store_file = command.absolute(launch.store_file) + ".rehearsal-" + id;
    if (const auto socket = listen_tcp(std::nullopt, 0); socket.fd) files_.port = local_endpoint(socket.fd.get()).port;
    const int error = ::chdir(folder.c_str()) != 0 ? errno : replace_file(files_.script, stand_in_script);
    if (error != 0) error_ = fmt::format("{} can't be written: {}", shown(files_.script), error_text(error));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code absent;
    for (const auto& path : {files_.folder, files_.store_file}) std::filesystem::remove_all(path, absent);
  }

  const StandIns& files() const { return files_; }
  const std::string& error() const { return error_; }

 private:
  StandIns files_;
  std::string error_;
};

void read_steps(const StandIns& files, RehearsalPart& part) {
  std::optional<RehearsalStep> least;
  for (const auto& name : list_folder(files.folder)) {
    const auto path = files.folder + "/" + name;
    const auto said = path.starts_with(files.script + ".") ? words(read_file(path).value_or("")) : Strings{};
    if (said.size() < 2) continue;
    auto step = RehearsalStep::importing;
    for (const auto each : all_values<RehearsalStep>()) step = contains(said, name_of(each)) ? each : step;
    part.ranks += step == RehearsalStep::passed ? 1 : 0;
    part.world_size = std::max(part.world_size, static_cast<int>(parse_integer(said.back()).value_or(0)));
    const bool lost_its_time_there = part.end == RehearsalEnd::timed_out && contains(said, "late");
    keep_least(least, {lost_its_time_there ? RehearsalStep::importing : step});
  }
  part.step = least.value_or(RehearsalStep::launching);
}

// It is cut between lines, since a part of one could lack the name that gives a secret away.
std::string end_of(std::string output) {
  constexpr std::size_t most_kept = 32 << 10;
  if (output.size() <= most_kept) return output;
  const auto cut = output.find('\n', output.size() - most_kept);
  return cut == std::string::npos ? "" : output.substr(cut + 1);
}

RehearsalPart supervise(const ParentPipe& parent, const std::vector<ProcessLine>& lines, Duration limit) {
  OwnedProcesses processes;
  for (const auto& [words, variables] : lines) processes.start(words, variables);
  const auto start = Clock::now();
  std::optional<Exit> how;
  while (!how && since(start) < limit && !parent.ready_within(10ms)) how = processes.outcome();
  if (how && how->status == 0) return {.end = RehearsalEnd::finished, .exit = how->text};
  // The script has PyTorch give up a little before.
  if (since(start) > limit - 4s) return {.end = RehearsalEnd::timed_out};
  return how ? RehearsalPart{.end = RehearsalEnd::failed, .exit = how->text}
             : RehearsalPart{.end = RehearsalEnd::stopped};
}

RehearsalPart rehearse_here(const ParentPipe& parent, const JobCommand& command, const Launch& launch,
                            const RehearsalPlan& plan) {
  const Scratch scratch(command, launch, plan.id);
  if (!scratch.error().empty()) return {.exit = scratch.error()};
  auto part = supervise(parent, rehearsal_lines(command, launch, plan, scratch.files()), plan.limit);
  read_steps(scratch.files(), part);
  if (!part.has_passed()) part.log = end_of(own_output());
  return part;
}

}  // namespace

RehearsalRun::RehearsalRun(EventLoop& loop, const JobCommand& command, const Launch& launch, const RehearsalPlan& plan,
                           std::function<void(RehearsalPart)> done)
    : done_(std::move(done)),
      deadline_(loop),
      child_(
          loop, [&](const ParentPipe& parent) { parent.send(encode(rehearse_here(parent, command, launch, plan))); },
          {[this](const std::string& frame) { finish(decode<RehearsalPart>(frame).value_or(RehearsalPart{})); },
           [this](const Exit& how) { finish({.exit = "the doctor's helper " + how.text}); }},
          Child::Ending::tidies_up_slowly) {
  deadline_.start(plan.limit + 7s, [this] { finish({.exit = "its scratch folder or its processes don't answer"}); });
}

void RehearsalRun::finish(RehearsalPart part) {
  deadline_.cancel();
  if (done_) std::exchange(done_, nullptr)(std::move(part));
}

}  // namespace ddpdoctor
