#include "trials/nccl_search.h"

#include <utility>

#include "diagnosis/network/rules.h"
#include "facts/launch/job.h"
#include "predict/nccl_interfaces.h"
#include "predict/paths.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

Changes changes_to_select(const Host& host, const NcclView& view, const std::vector<NetDevice>& devices) {
  Changes changes{{"NCCL_SOCKET_IFNAME", nccl_ifname_value(host, devices)}};
  const bool ipv6 = devices.front().address.ipv6;
  if (view.settings.text("NCCL_SOCKET_FAMILY") == (ipv6 ? "AF_INET" : "AF_INET6")) {
    changes["NCCL_SOCKET_FAMILY"] = ipv6 ? "AF_INET6" : "AF_INET";
  }
  return changes;
}

}  // namespace

NcclSearch::NcclSearch(Inquiry& inquiry, const std::vector<NcclView>& views, SurveyAttempt* gloo)
    : inquiry_(inquiry), views_(views), plan_(nccl_plan(inquiry.roster(), views)), current_(gloo) {
  // With one mesh of one family, Gloo's paths are NCCL's.
  const bool is_shared =
      gloo != nullptr && gloo->plan() == plan_ && plan_.front().size() == 1 && job_can_connect({.plan = plan_});
  if (!is_shared) current_ = &own_.emplace(inquiry, plan_, Duration{}, Backend::nccl);
}

bool NcclSearch::is_sound() { return current_->has_passed() && link_local_members(inquiry_.roster(), plan_).empty(); }

void NcclSearch::hedge() {
  const auto& roster = inquiry_.roster();
  const bool lacks_peers = spans_nodes(roster) && node_names(roster).size() == 1;  // no test would prove anything
  if (lacks_peers || is_sound() || std::exchange(hedged_, true)) return;
  for (auto& plan : candidate_plans(roster, plan_))
    others_.emplace_back(inquiry_, std::move(plan), Duration{}, Backend::nccl);
}

void NcclSearch::finish(Examination& exam) {
  auto& survey = exam.nccl_addresses.emplace(current_->result());
  survey.backend = Backend::nccl;
  for (auto& fault : survey.faults) fault.path.use = own_ ? fault.path.use : PathUse::nccl;
  for (auto& misroute : survey.misroutes) misroute.path.use = PathUse::nccl;
  if (is_sound()) return;
  hedge();
  await_first_success(inquiry_, others_);
  for (auto& attempt : others_) {
    if (!exam.nccl_remedy && attempt.has_passed()) exam.nccl_remedy = remedy_for(attempt.plan());
  }
}

std::optional<NcclRemedy> NcclSearch::remedy_for(const AddressPlan& plan) {
  const auto& roster = inquiry_.roster();
  NcclRemedy remedy{plan};
  std::vector<Pending<NcclView>> answers;
  for (Position i = 0; i < roster.size(); ++i) {
    auto changes = plan[i] != plan_[i] ? changes_to_select(roster[i].host, views_[i], plan[i]) : Changes{};
    if (views_[i].settings.has("NCCL_COMM_ID")) {  // it would overrule the names
      changes = changes_to_select(roster[i].host, views_[i], plan[i]);
      changes["NCCL_COMM_ID"] = std::nullopt;
    }
    answers.push_back(inquiry_.ask(i, NcclRequest{changes, inquiry_.timing().timeout}));
    remedy.changes.push_back(std::move(changes));
  }
  return nccl_plan(roster, inquiry_.collect(answers)) == plan ? std::optional(remedy) : std::nullopt;
}

}  // namespace ddpdoctor
