
#include <functional>

#include <fmt/format.h>

#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/differences.h"
#include "report/terminal/sections.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

bool is_plain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains(std::string_view("._-:%"), c);
}

std::string other_load_text(const RunFacts& facts) {
  Strings busy_cpus;
  Strings busy_links;
  Load most;
  for (const auto& [member, load, rises, software, clock, hardware] : facts.smoke->nodes) {
    const auto traffic = std::max(load.traffic, load.rdma_traffic);
    if (load.cpus > busy_cpu_share) busy_cpus.push_back(facts.roster[member].node);
    if (traffic > busy_traffic) busy_links.push_back(facts.roster[member].node);
    most = {std::max(most.cpus, load.cpus), std::max(most.traffic, traffic)};
  }
  Strings parts;
  if (!busy_cpus.empty())
    parts.push_back(fmt::format("CPUs up to {:.0f}% busy on {}", 100 * most.cpus, host_list(busy_cpus)));
  if (!busy_links.empty())
    parts.push_back(fmt::format("traffic of up to {} on {}", rate_text(most.traffic), host_list(busy_links)));
  return parts.empty() ? "none" : join(parts, "; ");
}

std::string counters_text(const RunFacts& facts) {
  std::map<std::string, std::uint64_t> totals;
  for (const auto& state : facts.smoke->nodes) {
    for (const auto& rise : state.rises) totals[rise.name] += rise.count;
  }
  const auto sent = totals.extract("TCP OutSegs");
  const auto resent = totals.extract("TCP RetransSegs");
  Strings parts;
  for (const auto& [name, count] : totals) parts.push_back(fmt::format("{} +{}", name, count));
  const auto share =
      sent && resent ? 100.0 * static_cast<double>(resent.mapped()) / static_cast<double>(sent.mapped()) : 0;
  return fmt::format("{}; {:.2g}% of TCP packets were retransmitted",
                     parts.empty() ? "no errors or drops" : list_of(parts, 3), share);
}

}  // namespace

bool is_a_host(const std::string& name) {
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, is_plain);
}

void write_surroundings(Page& page, const RunFacts& facts, bool verbose) {
  page.blank();
  page.paragraph(2, other_load_text(facts), "Other load:  ");
  page.paragraph(2, counters_text(facts), "Counters:    ");
  for (const auto& difference : differences_between_nodes(facts)) {
    if (difference.advice.empty()) page.paragraph(2, difference.trait + " " + difference.text(), "Differs:     ");
  }
  if (!verbose) return;
  for (const auto& [node, parts] : figures_by_node(facts)) page.paragraph(2, join(parts, "; "), node + "  ");
}

void write_fitness(Page& page, const Fitness& fitness) {
  const auto list = [&](std::string_view title, const Strings& nodes, Colour colour) {
    page.line(0, fmt::format("{} ({}): {}", title, nodes.size(), nodes.empty() ? "none" : whole_host_list(nodes)),
              colour);
  };
  page.blank();
  list("Good", fitness.good, Colour::green);
  if (!fitness.undetermined.empty()) list("Undetermined", fitness.undetermined, Colour::yellow);
  list("Bad", fitness.bad, fitness.bad.empty() ? Colour::plain : Colour::red);
  if (fitness.bad.empty()) return;
  const auto bad = whole_host_list(fitness.bad);
  page.line(0, "For Slurm: --exclude=" + (std::ranges::all_of(fitness.bad, is_a_host) ? bad : shell_word(bad)));
}

std::string good_hosts_file(const Fitness& fitness) {
  std::string text;
  for (const auto& name : fitness.good) text += (is_a_host(name) ? name : "# " + shown(name)) + "\n";
  return text;
}

std::string bad_hosts_file(const Diagnosis& diagnosis) {
  constexpr std::size_t longest_reason = 120;
  // Slurm shows it in a column, and a script may put it between quotes.
  const auto is_safe = [](char c) { return is_plain(c) || contains(std::string_view(" ,/[]"), c); };
  std::string text;
  const auto fitness = diagnosis.fitness.value_or(Fitness{});
  for (const auto& name : fitness.bad) {
    auto reason = "ddpdoctor " + reason_for(name, diagnosis);
    std::erase_if(reason, std::not_fn(is_safe));
    text += fmt::format("{} {}\n", is_a_host(name) ? name : "# " + shown(name), trim(reason.substr(0, longest_reason)));
  }
  return text;
}

}  // namespace ddpdoctor
