#include "diagnosis/logs/answer.h"

#include <csignal>

#include <fmt/format.h>

#include "diagnosis/logs/records.h"
#include "diagnosis/logs/rules.h"

namespace ddpdoctor {
namespace {

constexpr const char* usual_next_step =
    "Read what comes before that line[{!all_logs}, and run `ddpdoctor explain` again with the other nodes' logs too]. "
    "`ddpdoctor check` and `ddpdoctor train` show whether the hosts are healthy.";
constexpr const char* for_bare_exception =
    "If the job ended there, this is the job's own error, so start from its message. Run `ddpdoctor explain` again "
    "with its traceback[{!all_logs} and the other nodes' logs].";
constexpr const char* for_bare_exit =
    "This only says that a rank ended. Run `ddpdoctor explain` again with the ranks' own output[{!all_logs} from all "
    "nodes]. To save that output, give torchrun --log-dir and --tee 3.";

class Explainer {
 public:
  explicit Explainer(LogFacts facts) : job_(std::move(facts)) {
    job_.forget(distractions(job_));
    nccl_hosts_ = nccl_hosts(job_);
    failures_ = job_.where([](const Sighting& each) { return each.is_failure(); });
  }

  Answer answer() const {
    auto cases = root_causes();
    Answer answer{.has_cause = !cases.empty(), .hosts = hosts()};
    const auto symptoms = symptoms_of(cases);
    add_lesser(cases);
    for (auto& found : cases) {
      auto& finding = found.finding;
      finding.stage = Stage::logs;
      finding.symptom = "";
      finding.evidence = job_.cite_each_kind(found.lines);
      finding.excerpt = excerpt_for(job_, found);
      finding.confirm = confirming_command(job_, finding);
      if (!finding.ranks.empty() && !found.names_culprits)
        finding.summary += fmt::format(" ({})", JobLog::culprits_of(finding));
      answer.findings.push_back(std::move(finding));
    }
    if (answer.has_cause && !symptoms.empty()) {
      answer.findings.front().symptoms = job_.cite_each_kind(symptoms);
      answer.findings.front().sequel = sequel_of(symptoms, answer.findings.front().ranks);
    }
    if (!answer.has_cause && !failures_.empty()) describe_unknown(answer);
    if (failures_.empty()) describe_alarm(answer);
    answer.is_final =
        !job_.with({Role::last_word}).empty() ||
        std::ranges::any_of(job_.with({Role::exit}), [&](const Sighting* each) {
          return !each->speaker.local_rank && answer.has_cause && answer.findings.front().code != Code::job_cancelled;
        });
    if (answer.has_error()) return answer;
    answer.has_trained = job_.has_trained();
    answer.stops = stops_of(job_);
    answer.has_finished = std::ranges::any_of(job_.with({Role::activity}), [&](const Sighting* each) {
      return each->line == job_.facts().files[each->file].lines && tells_of_finish(each->text);
    });
    return answer;
  }

 private:
  // By meaning first, since a cause can print later than its symptom.
  Cases root_causes() const {
    auto causes = cases_from_table(job_, job_.with({Role::cause}));
    const auto own = exception_case(job_);
    if (own && !follows_a_suspect(*own) && (causes.empty() || comes_before_all(*own, causes))) causes.push_back(*own);
    if (!causes.empty()) return in_order(std::move(causes));

    auto suspects = job_.with({Role::suspect});
    if (std::ranges::all_of(failures_, [&](const Sighting* each) { return job_.was_outlived(*each); }))
      suspects.clear();
    append(suspects, lasting_troubles(job_));
    const auto from_table = cases_from_table(job_, suspects);
    const auto ending = cases_from_table(job_, job_.with({Role::ending}));
    const bool was_ended = !ending.empty() && is_first_failure(*ending.front().lines.front());
    for (const auto& found :
         {was_ended ? std::nullopt : signal_case(job_), device_error_case(job_), misconfigured_nccl(),
          announcement_case(job_), first_of(from_table), was_ended ? std::nullopt : nccl_warning_case(job_),
          interrupted_wait_case(job_), was_ended ? first_of(ending) : std::nullopt, timeout_case(job_),
          has_unknown_cause() ? std::nullopt : lost_peer_case(job_)}) {
      if (found) return {*found};
    }
    return {};
  }

  static std::optional<Case> first_of(const Cases& cases) {
    return cases.empty() ? std::nullopt : std::optional(cases.front());
  }

  // What a driver or a launcher raises has no rank before it, and comes after the ranks' own errors.
  bool follows_a_suspect(const Case& exception) const {
    const auto& line = *exception.lines.front();
    return !line.speaker.rank && std::ranges::any_of(job_.with({Role::suspect}), [&](const Sighting* each) {
      return !each->is_remark && !job_.was_outlived(*each) && JobLog::is_before(*each, line).value_or(false);
    });
  }

  static bool comes_before_all(const Case& one, const Cases& others) {
    const auto& line = *one.lines.front();
    // In one traceback, the exception that was being handled is no cause of its own.
    return line.has_rank_prefix && std::ranges::all_of(others, [&](const Case& other) {
             const auto& next = *JobLog::in_order(other.lines).front();
             return next.speaker.rank != line.speaker.rank && JobLog::is_before(line, next).value_or(false);
           });
  }

  Cases in_order(Cases cases) const {
    Lines firsts;
    for (const auto& each : cases) firsts.push_back(JobLog::in_order(each.lines).front());
    auto ordered = JobLog::in_order(firsts);
    std::ranges::stable_partition(ordered, [&](const Sighting* line) { return !job_.was_outlived(*line); });
    Cases sorted;
    for (const auto* line : ordered)
      sorted.push_back(std::move(cases[static_cast<std::size_t>(std::ranges::find(firsts, line) - firsts.begin())]));
    return sorted;
  }

  // An ending reaches the ranks at different moments, so lost peers elsewhere prove nothing.
  bool is_first_failure(const Sighting& ending) const {
    return std::ranges::none_of(failures_, [&](const Sighting* other) {
      if (is_one_of(other->role(), {Role::ending, Role::aftermath, Role::forced_exit}) || job_.was_outlived(*other))
        return false;
      if (other->role() == Role::vague && other->rule->fix.text.empty()) return false;
      if (other->role() == Role::exit && is_one_of(signal_of(*other), {SIGTERM, SIGINT})) return false;
      return JobLog::is_before(*other, ending).value_or(other->role() != Role::lost_peer);
    });
  }

  // Whether a rank that lost no peer failed in a way that the table doesn't know. Then it is not "without a word".
  bool has_unknown_cause() const {
    const auto losses = job_.with({Role::lost_peer});
    std::set<int> victims;
    for (const auto* line : losses) victims.insert(line->speaker.rank.value_or(-1));
    return std::ranges::any_of(failures_, [&](const Sighting* each) {
      return is_one_of(each->role(), {Role::vague, Role::exception}) && each->speaker.rank &&
             !victims.contains(*each->speaker.rank) && !victims.contains(-1);
    });
  }

  // Such a job fails in NCCL's start, and not later.
  std::optional<Case> misconfigured_nccl() const {
    const auto cases = nccl_cases(nccl_hosts_);
    const auto* error = first_where(cases, [](const Case& each) { return each.finding.is_error(); });
    const bool has_started =
        !job_.where([](const Sighting& each) {
               return each.role() == Role::membership && each.text.find("COMPLETE") != std::string::npos;
             })
             .empty();
    return error != nullptr && !failures_.empty() && !has_started ? std::optional(*error) : std::nullopt;
  }

  Lines symptoms_of(const Cases& causes) const {
    std::set<std::pair<std::size_t, std::uint64_t>> decisive;
    for (const auto& each : causes) {
      for (const auto* line : each.lines) decisive.emplace(line->file, line->line);
    }
    auto rest = failures_;
    std::erase_if(rest, [&](const Sighting* line) { return decisive.contains({line->file, line->line}); });
    std::ranges::stable_partition(
        rest, [](const Sighting* line) { return !is_one_of(line->role(), {Role::aftermath, Role::exit}); });
    return rest;
  }

  void add_lesser(Cases& cases) const {
    auto lesser = cases_from_table(job_, job_.with({Role::warning}));
    for (auto& each : nccl_cases(nccl_hosts_)) {
      each.finding.severity = std::max(each.finding.severity, Severity::warning);
      lesser.push_back(std::move(each));
    }
    std::ranges::stable_sort(lesser, {}, [](const Case& each) { return each.finding.severity; });
    for (auto& next : lesser) {
      if (std::ranges::none_of(cases, [&](const Case& each) { return each.finding.code == next.finding.code; }))
        cases.push_back(std::move(next));
    }
  }

  void describe_unknown(Answer& answer) const {
    const auto weight = [&](const Sighting* line) {
      const bool is_own = is_one_of(line->role(), {Role::vague, Role::exception});
      return std::pair(job_.was_outlived(*line), !is_own                                                       ? 2
                                                 : line->role() == Role::vague && line->rule->fix.text.empty() ? 1
                                                                                                               : 0);
    };
    const auto& first = **std::ranges::min_element(failures_, {}, weight);
    Lines copies{&first};
    for (const auto* line : failures_) {
      if (line != &first && line->rule == first.rule && line->wording == first.wording &&
          line->values == first.values &&
          (!first.rule->fix.text.empty() || first.role() != Role::vague || line->text == first.text))
        copies.push_back(line);
    }
    answer.first_error = job_.cite(copies);
    const auto* detail = first_where(failures_, [&](const Sighting* line) {
      return line != &first && line->rule == first.rule && line->speaker == first.speaker &&
             line->values.contains("detail");
    });
    if (detail != nullptr) answer.first_error += " ... " + (*detail)->text;
    answer.next_step = job_.advice(!first.rule->fix.text.empty()     ? first.rule->fix
                                   : first.role() == Role::exception ? for_bare_exception
                                   : weight(&first).second == 2      ? for_bare_exit
                                                                     : usual_next_step)
                           .text;
  }

  // The last resort: a line that only shows that something failed.
  void describe_alarm(Answer& answer) const {
    const auto alarms = job_.where([&](const Sighting& each) {
      return each.role() == Role::alarm && (!each.rule->fix.text.empty() || !job_.was_outlived(each));
    });
    if (alarms.empty()) return;
    const auto& first = **std::ranges::min_element(alarms, {}, &Sighting::rule);
    answer.first_error = job_.cite({&first});
    answer.next_step = job_.advice(first.rule->fix.text.empty() ? usual_next_step : first.rule->fix).text;
  }

  std::vector<LoggedHost> hosts() const {
    std::map<std::string, LoggedHost> by_name;
    for (const auto& each : nccl_hosts_)
      by_name[each.name] = {each.name, {}, each.version, each.interface, each.address, each.transport};
    for (const int rank : job_.ranks()) by_name[job_.host_of_rank(rank)].ranks.push_back(rank);
    std::vector<LoggedHost> all;
    for (const auto& name : job_.hosts()) all.emplace_back(std::move(by_name[name])).name = name;
    return all;
  }

  JobLog job_;
  std::vector<NcclHost> nccl_hosts_;
  Lines failures_;
};

}  // namespace

Answer answer_for(LogFacts facts) { return Explainer(std::move(facts)).answer(); }

}  // namespace ddpdoctor
