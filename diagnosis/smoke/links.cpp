#include "diagnosis/smoke/links.h"

#include <fmt/format.h>

#include "diagnosis/rates/like_parts.h"

namespace ddpdoctor {
namespace {

// The rails whose ports state the same rate. Without a GPU to go by, some may be for storage.
std::vector<const LinkSurvey*> rails_like(const RunFacts& facts, const LinkSurvey& survey) {
  const auto kind_of = [&](const LinkSurvey& rail) {
    const auto* port = rail.tests.empty() ? nullptr : port_on(facts, rail, rail.tests.front().from);
    return port != nullptr && port->place.is_known() ? std::optional(std::pair(port->model, port->rate)) : std::nullopt;
  };
  std::vector<const LinkSurvey*> like;
  const auto own = kind_of(survey);
  for (const auto& other : facts.smoke->links) {
    if (own && has_gpu(facts.roster.front()) && kind_of(other) == own) like.push_back(&other);
  }
  return like;
}

}  // namespace

const RdmaPort* port_on(const RunFacts& facts, const LinkSurvey& survey, Position node) {
  return first_where(facts.roster[node].host.rdma.ports,
                     [&](const RdmaPort& port) { return port.name() == survey.port_of(node); });
}

bool has_baseline(const RunFacts& facts, const LinkSurvey& survey) {
  const auto& baseline = facts.launch().smoke->baseline;
  return baseline && baseline->links.contains(survey.network);
}

LinkOutcome links_of(const RunFacts& facts, const LinkSurvey& survey) {
  const auto& smoke = facts.launch().smoke.value();
  LinkSetting setting{.bars = smoke.bars(),
                      .least = carries_the_job(facts, survey) ? smoke.least_link : std::nullopt,
                      .can_fan = !survey.is_rdma(),
                      .ends = std::vector<LinkEnd>(facts.roster.size())};
  setting.baseline = has_baseline(facts, survey) ? smoke.baseline->links.at(survey.network)
                                                 : level_of_other_rails(survey, rails_like(facts, survey));
  for (const auto& state : facts.smoke->nodes) {
    const auto& port = survey.port_of(state.member);
    const auto device = port.substr(0, port.rfind(':'));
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
