// Prints the report of a simulated smoke test of every pair of 128 nodes, in which n77 sends slowly.
#include <unistd.h>

#include "report/json/json_report.h"
#include "system/files.h"
#include "tests/unit/sample.h"

int main() {
  using namespace ddpdoctor;
  const Measure measure = [](Position from, Position to, bool /*is_alone*/) {
    return at_megabits(from == 76 ? 200 : static_cast<double>(1000 - (from * to % 130)));
  };
  auto facts = smoke_run(128, measure);
  retest(facts, measure);
  return write_all(STDOUT_FILENO, json_report(report_of(facts)));
}
