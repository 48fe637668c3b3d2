#include "diagnosis/logs/explanation.h"

#include <utility>

#include <fmt/format.h>

#include "diagnosis/logs/answer.h"
#include "diagnosis/logs/rules.h"
#include "diagnosis/process/dump_rules.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// Dumps show who waited for whom, which logs only hint at. Logs show why a rank failed, which dumps don't.
void add_dumps(const DumpOutcome& dumps, Answer& answer) {
  auto& findings = answer.findings;
  if (!dumps.finding) return;
  auto finding = *dumps.finding;
  finding.stage = Stage::logs;
  if (finding.code == Code::not_tested) return findings.push_back(std::move(finding));
  const auto* cause = first_where(findings, [](const Finding& each) { return each.is_error(); });
  const bool is_only_a_wait = cause == nullptr || is_one_of(cause->code, {Code::collective_timeout, Code::rank_stalled,
                                                                          Code::collective_mismatch});
  if (!is_only_a_wait || (cause != nullptr && finding.ranks.empty() && !cause->ranks.empty())) return;
  for (const auto& host : answer.hosts) {
    if (std::ranges::any_of(host.ranks, [&](int rank) { return finding.ranks.contains(rank); }))
      add_unique(finding.nodes, host.name);
  }
  if (cause != nullptr || !answer.first_error.empty()) finding.severity = Severity::error;
  if (cause != nullptr) findings.erase(findings.begin() + (cause - findings.data()));
  findings.insert(findings.begin(), std::move(finding));
}

// The failure may be in what was not read.
Findings unread_findings(const std::vector<UnreadLog>& unread, bool has_overflowed) {
  if (!unread.empty()) {
    auto finding = not_tested(
        fmt::format("No failure was found in what was read, but {} could not be read to the end",
                    count_of(unread.size(), "file")),
        "Make each log readable as text and run `ddpdoctor explain` again, or name only the files that are logs.");
    for (const auto& [name, reason] : unread) finding.evidence.push_back(fmt::format("{}: {}", name, reason));
    return {finding};
  }
  if (!has_overflowed) return {};
  return {not_tested("No failure was found, but the logs have too many distinct lines for all of them to be examined",
                     "Run `ddpdoctor explain` again on fewer logs, or on the last part of each.")};
}

// Puts the answers of several jobs and attempts into one report.
class Answers {
 public:
  explicit Answers(Explanation& result) : result_(result) {}

  bool has_error() const { return has_error_; }
  bool is_full() const { return told_ == most_told; }

  void add(const JobPart& part, Answer answer) {
    const bool was_overcome = part.was_restarted && is_last_attempt_sound_ && !answer.is_final;
    if (!part.was_restarted) {
      is_last_attempt_sound_ = answer.has_trained || answer.has_finished;
      has_finished_ = answer.has_finished;
    }
    has_error_ |= answer.has_error() && !(was_overcome && answer.has_cause);
    auto& [diagnosis, logs] = result_;
    const auto title = part.title.empty() ? "" : capitalised(part.title) + ": ";
    if (!answer.first_error.empty() && logs.first_error.empty()) {
      logs.first_error = title + answer.first_error;
      logs.next_step = answer.next_step;
    } else if (!answer.first_error.empty()) {
      diagnosis.notes.push_back(title + "the cause is not known. " + answer.first_error);
    }
    if (answer.has_error() && !is_repeated(answer, was_overcome)) ++told_;
    for (auto& finding : answer.findings) {
      if (!summaries_.emplace(was_overcome, finding.summary).second && !part.title.empty()) continue;
      if (was_overcome && finding.is_error()) {
        finding.severity = Severity::warning;
        finding.summary +=
            has_finished_ ? ". The job was restarted, and then finished" : ". The job was restarted, and went on";
      }
      if (!title.empty()) finding.summary = title + capitalised(finding.summary);
      diagnosis.findings.push_back(std::move(finding));
    }
  }

  void note_repeats() const {
    if (repeats_ > 0)
      result_.diagnosis.notes.push_back(
          fmt::format("Earlier jobs and attempts that failed in the same way: {}", repeats_));
  }

 private:
  static constexpr std::size_t most_told = 5;

  bool is_repeated(const Answer& answer, bool was_overcome) {
    const bool is_same = answer.has_cause && summaries_.contains({was_overcome, answer.findings.front().summary});
    repeats_ += is_same ? 1 : 0;
    return is_same;
  }

  Explanation& result_;
  std::set<std::pair<bool, std::string>> summaries_;
  std::size_t told_ = 0;
  std::size_t repeats_ = 0;
  bool has_error_ = false;
  bool is_last_attempt_sound_ = false;
  bool has_finished_ = false;
};

}  // namespace

Explanation explain(LogFacts facts) {
  Explanation result{.diagnosis = {.notes = facts.notes}, .logs = {.files = facts.files, .unread = facts.unread}};
  auto& [diagnosis, logs] = result;
  for (const auto& dump : facts.dumps) logs.dumps.push_back(dump.file);
  const auto dumps = facts.dumps.empty() ? DumpOutcome{} : judge_dumps(std::exchange(facts.dumps, {}));
  append(diagnosis.notes, dumps.notes);
  const auto [is_abridged, shows_silence, has_overflowed] =
      std::tuple(facts.is_abridged, facts.shows_silence(), facts.has_overflowed);

  Answers answers(result);
  auto parts = split_jobs(std::move(facts));
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (answers.is_full()) {
      diagnosis.notes.push_back(
          fmt::format("Earlier jobs and attempts, {} in all, were not looked at", parts.size() - i));
      break;
    }
    auto answer = answer_for(std::move(parts[i].facts));
    if (i == 0) {
      add_dumps(dumps, answer);
      logs.hosts = std::move(answer.hosts);
      if (!dumps.finding) logs.stops = std::move(answer.stops);
    }
    answers.add(parts[i], std::move(answer));
  }
  answers.note_repeats();

  const bool has_error = answers.has_error();
  if (!has_error) add_at(Stage::logs, unread_findings(logs.unread, has_overflowed), diagnosis.findings);
  if (is_abridged || (has_error && !shows_silence))
    diagnosis.notes.emplace_back("Some ranks' lines were not kept, so no rank is blamed for having printed nothing");
  const bool is_unexplained = !logs.first_error.empty();
  conclude(diagnosis, is_unexplained ? "the logs show an error, but not its cause" : "",
           dumps.notes.empty() ? (parts.size() > 1 && parts[1].was_restarted ? "no failure in the last attempt"
                                                                             : "no failure in these logs")
           : dumps.finding     ? "the dumps show no deadlock and no timeout"
                               : "every rank has made the same calls, and none waits");
  if (diagnosis.verdict < Verdict::fail && !dumps.finding)
    diagnosis.notes.emplace_back("A job that hangs writes no error; run `ddpdoctor ps` while it hangs");
  return result;
}

}  // namespace ddpdoctor
