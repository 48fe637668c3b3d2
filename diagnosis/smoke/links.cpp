#include "diagnosis/smoke/links.h"

#include <fmt/format.h>

namespace ddpdoctor {

LinkOutcome links_of(const RunFacts& facts, const LinkSurvey& survey) {
  const auto& smoke = facts.launch().smoke.value();
  LinkSetting setting{.bars = smoke.bars(),
                      .least = carries_the_job(facts, survey) ? smoke.least_link : std::nullopt,
                      .can_fan = !survey.is_rdma(),
                      .ends = std::vector<LinkEnd>(facts.roster.size())};
  if (smoke.baseline && smoke.baseline->links.contains(survey.network))
    setting.baseline = smoke.baseline->links.at(survey.network);
  const auto device = survey.network.substr(0, survey.network.rfind(':'));
  for (const auto& state : facts.smoke->nodes) {
    const auto& cards = state.hardware.cards;
    const auto card = survey.is_rdma() ? std::ranges::find(cards, device, &Card::name) : cards.begin();
    const auto& own = facts.roster[state.member].launch.smoke;
    setting.ends[state.member] = {.kind = card != cards.end() ? card->model : "",
                                  .traffic = std::max(state.load.traffic, state.load.rdma_traffic),
                                  // RDMA's ends spin, so only the load tells.
                                  .is_starved = survey.is_rdma() && state.load.cpus > 0.9,
                                  .is_bare_metal = state.hardware.is_bare_metal,
                                  .is_in_baseline = own && own->is_in_baseline};
  }
  return link_outcome(survey, setting);
}

bool carries_the_job(const RunFacts& facts, const LinkSurvey& survey) {
  return survey.is_rdma() || std::ranges::none_of(facts.smoke->links, &LinkSurvey::is_rdma);
}

const NodeState& state_of(const RunFacts& facts, Position node) {
  static const NodeState unknown;
  const auto& nodes = facts.smoke->nodes;
  const auto found = std::ranges::lower_bound(nodes, node, {}, &NodeState::member);
  return found != nodes.end() && found->member == node ? *found : unknown;
}

std::vector<const Interface*> job_interfaces(const RunFacts& facts) {
  const Survey* addresses = sweep_addresses(facts);
  std::vector<const Interface*> interfaces(facts.roster.size());
  for (Position i = 0; addresses != nullptr && i < interfaces.size(); ++i) {
    if (const auto& plan = addresses->plan[i]; !plan.empty() && !plan.front().address.is_loopback())
      interfaces[i] = facts.roster[i].host.interface_named(plan.front().interface);
  }
  return interfaces;
}

std::string share_text(double share) { return fmt::format("{:.{}f}%", 100 * share, share < 0.01 ? 1 : 0); }

}  // namespace ddpdoctor
