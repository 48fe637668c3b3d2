#include <fmt/format.h>

#include "report/document/markup.h"
#include "report/formats.h"
#include "report/terminal/terminal.h"

namespace ddpdoctor {
namespace {

// passed, and the names of JUnit's elements.
DDPDOCTOR_ENUM(Result, passed, failure, error, skipped)

struct TestCase {
  std::string name;
  Result result = Result::passed;
  std::string message;
  Findings findings;
  Strings figures;
};

std::string findings_text(const Findings& findings) {
  Strings lines;
  for (const auto& line : split(trim(terminal_findings(findings, "", {.verbose = true})), '\n'))
    lines.push_back(escaped(line));
  return join(lines, "\n");
}

std::string case_xml(const std::string& suite, const TestCase& test) {
  auto xml = fmt::format(R"(    <testcase classname="{}" name="{}">)", suite, escaped(test.name));
  std::string details;
  for (const auto& line : test.figures) details += escaped(line) + "\n";
  details += findings_text(test.findings);
  if (test.result != Result::passed) {
    xml += fmt::format(R"(<{0} message="{1}">{2}</{0}>)", name_of(test.result), escaped(test.message), details);
  } else {
    xml += fmt::format("<system-out>{}</system-out>", trim(escaped(test.message) + "\n" + details));
  }
  return xml + "</testcase>\n";
}

// The verdict comes first and holds every finding, so that no report with an error can look green.
std::vector<TestCase> cases_of(const Report& report) {
  const auto& diagnosis = report.diagnosis;
  constexpr std::array by_verdict{Result::passed, Result::passed, Result::failure, Result::error};
  constexpr std::array by_status{Result::passed, Result::passed, Result::failure, Result::skipped};
  std::vector<TestCase> cases{
      {"verdict", by_verdict.at(static_cast<std::size_t>(diagnosis.verdict)), diagnosis.summary, diagnosis.findings}};
  for (const auto& stage : diagnosis.stages) {
    cases.push_back({fmt::format("stage {}", name_of(stage.name)), by_status.at(static_cast<std::size_t>(stage.status)),
                     stage.detail,
                     those(diagnosis.findings, [&](const Finding& each) { return each.stage == stage.name; })});
  }
  const auto fitness = diagnosis.fitness.value_or(Fitness{});
  auto figures = report.facts() != nullptr ? figures_by_node(*report.facts()) : std::map<std::string, Strings>{};
  const auto add = [&](const Strings& nodes, Result result, const std::string& grade) {
    for (const auto& node : nodes) {
      const auto reason = reason_for(node, diagnosis);
      cases.push_back(
          {"node " + node, result, reason.empty() ? grade : fmt::format("{}; {}", grade, reason), {}, figures[node]});
    }
  };
  add(fitness.bad, Result::failure, "unfit");
  add(fitness.undetermined, Result::skipped, "undetermined");
  add(fitness.good, Result::passed, "fit");
  return cases;
}

}  // namespace

std::string junit_report(const Report& report) {
  const auto cases = cases_of(report);
  const auto count = [&](Result result) { return std::ranges::count(cases, result, &TestCase::result); };
  const auto suite = escaped("ddpdoctor." + report.command);
  auto xml = fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}">
)",
                         suite, cases.size(), count(Result::failure), count(Result::error), count(Result::skipped));
  for (const auto& test : cases) xml += case_xml(suite, test);
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace ddpdoctor
