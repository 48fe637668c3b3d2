#include "agent/job_agent.h"

#include <utility>

#include "cluster/launch/url.h"
#include "system/containers.h"
#include "system/crypto.h"

namespace ddpdoctor {
namespace {

Strings without_is_host(const std::string& rdzv_conf) {
  return those(split(rdzv_conf, ','),
               [](const std::string& pair) { return !trim(pair).empty() && !trim(pair).starts_with("is_host"); });
}

}  // namespace

void JobAgent::drop_work() {
  probe_.reset();
  rehearsal_.reset();
}

void JobAgent::run(const JobRequest& request, const Respond& respond) {
  if (group_->self().launch.job_test == JobTest::none) return respond(Nothing{});
  probe_ = std::make_unique<JobProbe>(loop_, command_, bounded(request.limit), respond);
}

// A host, an endpoint or a URL.
bool JobAgent::leads_into_group(std::string master) const {
  if (master.starts_with("tcp://")) master = master.substr(0, master.find('?')).substr(6);
  const auto host = parse_host_port(master).host;
  const auto address = IpAddress::parse(host);
  return (!host.empty() && host == group_->self().launch.host.value) ||
         (address && (address->is_loopback() || has_address(group_->roster(), *address)));
}

bool JobAgent::may_change(const std::string& setting, const std::optional<std::string>& value) const {
  const auto& launch = group_->self().launch;
  const auto is_own_repair = [&](const LaunchProblem& each) {
    return each.setting == setting && each.used_instead == value;
  };
  if (setting.empty() || value.value_or("").size() > limits::setting_length) return false;
  if (setting == "GLOO_SOCKET_IFNAME" || is_permitted({{setting, value}})) return true;
  if (!value) return setting == "GLOO_DEVICE_TRANSPORT";
  if (setting == "CUDA_VISIBLE_DEVICES") return value == group_->self().host.cuda.working_mask;
  if (std::ranges::any_of(launch.problems, is_own_repair)) return true;
  if (setting == launch.host.name || setting == launch.local_addr.name) return leads_into_group(*value);
  if (setting == launch.rdzv_conf.name) return without_is_host(*value) == without_is_host(launch.rdzv_conf.value);
  return all_digits(*value) && is_one_of(setting, {launch.index.name, launch.count.name, launch.port.name});
}

void JobAgent::run(const RehearsalRequest& request, const Respond& respond) {
  const auto& launch = group_->self().launch;
  auto plan = request.plan;
  plan.limit = bounded(plan.limit);
  const bool is_allowed =
      launch.job_test == JobTest::rehearsal && !launch.spares_job_port() && !command_.python.empty() && !rehearsal_ &&
      is_random_id(plan.id) && std::cmp_equal(plan.local_ranks.size(), launch.local_ranks) &&
      std::ranges::all_of(plan.changes, [&](const auto& change) { return may_change(change.first, change.second); });
  if (!is_allowed) return respond(RehearsalPart{.exit = "its doctor would not run it with those changes"});
  rehearsal_ = std::make_unique<RehearsalRun>(loop_, command_, launch, plan, [this, respond](RehearsalPart part) {
    const auto ended = std::move(rehearsal_);
    respond(std::move(part));
  });
}

void JobAgent::run(const StopRehearsalRequest& /*request*/, const Respond& respond) {
  if (rehearsal_) rehearsal_->stop();
  respond(Nothing{});
}

}  // namespace ddpdoctor
