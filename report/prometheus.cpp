#include <cmath>

#include <fmt/format.h>

#include "diagnosis/compare/measures.h"
#include "report/formats.h"

namespace ddpdoctor {
namespace {

// Gauges by name. A collector drops the whole file if a series comes twice, so each is kept once.
class Gauges {
 public:
  explicit Gauges(std::string command) : command_(std::move(command)) {}

  void set(std::string_view name, std::string_view help, Labels labels, double value) {
    if (!std::isfinite(value)) return;
    labels["command"] = command_;  // so that the files of several commands can lie side by side
    Strings pairs;
    for (const auto& [label, text] : labels) pairs.push_back(fmt::format("{}={}", label, in_quotes(text)));
    families_[{name, help}][join(pairs, ",")] = value;
  }

  std::string text() const {
    std::string text;
    for (const auto& [family, series] : families_) {
      const auto& [name, help] = family;
      text += fmt::format("# HELP ddpdoctor_{0} {1}\n# TYPE ddpdoctor_{0} gauge\n", name, help);
      for (const auto& [labels, value] : series) text += fmt::format("ddpdoctor_{}{{{}}} {}\n", name, labels, value);
    }
    return text;
  }

 private:
  static std::string in_quotes(std::string_view text) {
    std::string result = "\"";
    for (const char c : printable(text)) {
      if (c == '"' || c == '\\') result += '\\';
      result += c;
    }
    return result + '"';
  }

  std::string command_;
  std::map<std::pair<std::string_view, std::string_view>, std::map<std::string, double>> families_;
};

template <class Enum>
std::string label_of(Enum value) {
  return std::string(name_of(value));
}

void add_diagnosis(const Diagnosis& diagnosis, Gauges& gauges) {
  for (const auto verdict : all_values<Verdict>())
    gauges.set("verdict", "1 for the run's verdict", {{"verdict", label_of(verdict)}},
               verdict == diagnosis.verdict ? 1 : 0);
  for (const auto severity : all_values<Severity>()) {
    gauges.set("findings", "The number of findings", {{"severity", label_of(severity)}},
               static_cast<double>(std::ranges::count(diagnosis.findings, severity, &Finding::severity)));
  }
  for (const auto& finding : diagnosis.findings) {
    for (const auto& node : finding.nodes.empty() ? Strings{""} : finding.nodes) {
      gauges.set(
          "finding", "1 for each finding and node at fault",
          {{"code", std::string(entry_for(finding.code).id)}, {"severity", label_of(finding.severity)}, {"node", node}},
          1);
    }
  }
  for (const auto& stage : diagnosis.stages)
    gauges.set("stage", "1 for each stage's status",
               {{"stage", label_of(stage.name)}, {"status", label_of(stage.status)}}, 1);
  const auto fitness = diagnosis.fitness.value_or(Fitness{});
  for (const auto& [grade, nodes] :
       {std::pair{"good", &fitness.good}, {"bad", &fitness.bad}, {"undetermined", &fitness.undetermined}}) {
    for (const auto& node : *nodes)
      gauges.set("node", "1 for each node's fitness", {{"node", node}, {"fitness", grade}}, 1);
  }
}

}  // namespace

std::string prometheus_report(const Report& report) {
  Gauges gauges(report.command);
  add_diagnosis(report.diagnosis, gauges);
  if (!report.groups.empty() && report.groups.front().time)
    gauges.set("timestamp_seconds", "When the run ended", {}, seconds(*report.groups.front().time));
  for (const auto& measure : report.facts() != nullptr ? measures_of(*report.facts()) : std::vector<Measure>{})
    gauges.set(measure.kind->name, measure.kind->help, measure.labels, measure.value);
  return gauges.text();
}

}  // namespace ddpdoctor
