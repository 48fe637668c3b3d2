// Runs `explain` on seeded mixes, subsets and truncations of real logs, and prints each seed with its answer.
// Usage: log_mixes LOGS SCRATCH FIRST_SEED COUNT, where LOGS has a folder or a file for each job.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <random>

#include <fmt/format.h>

#include "logs/read_logs.h"
#include "report/formats.h"
#include "report/json/json_report.h"
#include "report/saved/saved.h"
#include "report/terminal/terminal.h"
#include "system/files.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

using FilePath = std::filesystem::path;
using Job = std::vector<Strings>;  // the lines of each of its logs

Strings sorted_names(const FilePath& folder) {
  auto names = list_folder(folder);
  std::ranges::sort(names);
  return names;
}

std::vector<Job> jobs_in(const FilePath& folder) {
  const auto lines_of = [](const FilePath& file) { return split(read_file(file, 1 << 20).value(), '\n'); };
  std::vector<Job> jobs;
  for (const auto& name : sorted_names(folder)) {
    Job job;
    if (!std::filesystem::is_directory(folder / name)) job.push_back(lines_of(folder / name));
    for (const auto& log : sorted_names(folder / name)) job.push_back(lines_of(folder / name / log));
    if (!job.empty()) jobs.push_back(std::move(job));
  }
  if (jobs.empty()) throw std::runtime_error("there are no logs in " + folder.string());
  return jobs;
}

class Mixer {
 public:
  explicit Mixer(std::uint64_t seed) : engine_(seed) {}

  // Some of the logs of a few jobs, each in a file of its own or run together.
  void write(const std::vector<Job>& jobs, const FilePath& folder) {
    Job logs;
    for (auto count = 1 + below(3); count > 0; --count) {
      const auto& job = jobs[below(jobs.size())];
      const auto certain = below(job.size());
      for (std::size_t i = 0; i < job.size(); ++i) {
        if (i == certain || below(3) > 0) logs.push_back(part_of(job[i]));
      }
    }
    while (logs.size() > 1 && below(3) == 0) {
      auto last = std::move(logs.back());
      logs.pop_back();
      interleave(std::move(last), logs[below(logs.size())]);
    }
    const auto* stem = below(2) == 0 ? "rank" : "node";
    for (std::size_t i = 0; i < logs.size(); ++i) {
      auto text = join(logs[i], "\n");
      if (below(4) == 0) text.resize(below(text.size() + 1));
      if (below(8) == 0) text.erase(0, below(text.size() + 1));
      if (replace_file(folder / fmt::format("{}{}.log", stem, i), text) != 0)
        throw std::runtime_error("can't write to " + folder.string());
    }
  }

 private:
  std::size_t below(std::size_t limit) { return engine_() % limit; }

  // All lines or some, and perhaps with the label that srun gives them.
  Strings part_of(Strings lines) {
    if (below(3) == 0)
      std::erase_if(lines, [&, odds = 2 + below(8)](const auto& /*line*/) { return below(odds) == 0; });
    if (below(6) > 0) return lines;
    const auto label = fmt::format("{}: ", below(4));
    for (auto& line : lines) line.insert(0, label);
    return lines;
  }

  void interleave(Strings lines, Strings& into) {
    const auto longest_step = below(2) == 0 ? 3 : into.size() + 1;
    std::size_t at = 0;
    for (auto& line : lines) {
      at = std::min(at + below(longest_step), into.size());
      into.insert(into.begin() + static_cast<std::ptrdiff_t>(at++), std::move(line));
    }
  }

  std::mt19937_64 engine_;
};

// The verdict, and the first finding's code.
std::string answer_for(const FilePath& folder) {
  auto [diagnosis, logs] = explain(read_logs({folder}, 30s, [] {}));
  Report report{.command = "explain", .diagnosis = std::move(diagnosis), .logs = std::move(logs)};
  mask_secrets(report);
  const auto text = terminal_report(report, "", {}) + json_report(report) + html_report(report) +
                    markdown_report(report) + junit_report(report) + prometheus_report(report);
  if (!std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }))
    throw std::logic_error("the output is not printable");
  const auto& findings = report.diagnosis.findings;
  return fmt::format("{} {}", name_of(report.diagnosis.verdict),
                     findings.empty() ? "-" : entry_for(findings.front().code).id);
}

void run_mixes(const Strings& arguments) {
  const auto jobs = jobs_in(arguments.at(0));
  const auto folder = FilePath(arguments.at(1)) / "mix";  // which after a fault holds the mix that caused it
  const auto first = parse_integer(arguments.at(2)).value();
  const auto end = first + parse_integer(arguments.at(3)).value();
  for (auto seed = first; seed < end; ++seed) {
    std::filesystem::remove_all(folder);
    std::filesystem::create_directories(folder);
    Mixer(static_cast<std::uint64_t>(seed)).write(jobs, folder);
    fmt::print("{} ", seed);
    std::fflush(stdout);
    try {
      fmt::print("{}\n", answer_for(folder));
    } catch (const UsageError&) {
      fmt::print("refused -\n");  // nothing was left of them
    }
  }
}

}  // namespace
}  // namespace ddpdoctor

int main(int argc, char** argv) try {
  ddpdoctor::run_mixes({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "log_mixes LOGS SCRATCH FIRST_SEED COUNT: %s\n", error.what());
  return 1;
}
