#include "logs/log_reader.h"

#include <algorithm>

#include "diagnosis/logs/log_facts.h"
#include "logs/json_line.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// Of the line that is `size` long and starts at `offset`, the part that is around `start`.
std::string excerpt(MaskedText& passage, std::size_t offset, std::size_t size, std::size_t start) {
  constexpr std::size_t longest = 240;
  constexpr std::size_t lead = 100;
  const auto from = size <= longest || start <= lead ? 0 : std::min(start - (lead / 2), size - longest);
  auto text = passage.part(offset + from, std::min(longest, size - from));
  std::ranges::replace_if(text, [](char c) { return c == '\v' || c == '\n'; }, ' ');
  return (from > 0 ? "..." : "") + text + (from + longest < size ? "..." : "");
}

bool is_labelled_warning(std::string_view before) {
  return before.find("WARNING") != std::string_view::npos || before.find("Warning: ") != std::string_view::npos;
}

bool contains_role(std::span<const LogMatch> matches, Role role) {
  return std::ranges::any_of(matches, [&](const LogMatch& match) { return match.rule->role == role; });
}

// Until an exception ends it, a traceback stands for a failure by itself.
void await_end(Traceback& traceback, Sighting heading) {
  heading.rule = &unknown_failure_rule();
  if (!traceback.is_ignored && !heading.is_remark) traceback.unended = std::move(heading);
}

// Of several vague wordings, the table's first has the best next step. Null where the line says more.
const LogRule* best_vague(std::span<const LogMatch> matches) {
  const LogRule* best = nullptr;
  for (const auto& match : matches) {
    if (match.rule->role > Role::exit) continue;
    if (match.rule->role != Role::vague) return nullptr;
    if (best == nullptr || match.rule < best) best = match.rule;
  }
  return best;
}

}  // namespace

LogReader::LogReader(LogMatcher& matcher, SightingCounter& counter, std::string name)
    : matcher_(matcher),
      counter_(counter),
      file_{.name = std::move(name)},
      index_(counter.facts().files.size()),
      owner_(speaker_of_file(file_.name)),
      prefilter_(matcher.filter(), [this](const RawLine& line) { read_line(line); }) {}

Strings LogReader::keys() {
  auto keys = OwnOutput::keys();
  append(keys, json_line_keys());
  return keys;
}

void LogReader::read_line(const RawLine& line) {
  const bool is_own = own_output_.takes(line);
  if (own_output_.is_under_way()) prefilter_.pass_next();
  if (line.follows_gap || joiner_.is_full()) read_records(line.follows_gap);
  if (!is_own) joiner_.add(line);
}

void LogReader::feed(std::string_view piece) {
  file_.size += piece.size();
  prefilter_.feed(piece);
}

bool LogReader::finish() {
  file_.lines = prefilter_.finish();
  if (own_output_.is_all()) {
    counter_.forget_latest(index_);
    return false;
  }
  read_records(true);
  for (auto& [speaker, traceback] : tracebacks_) {
    if (traceback.unended) counter_.add(std::move(*traceback.unended));
  }
  if (last_words_ && lines_since_last_words_ < 3) counter_.add(std::move(*last_words_));
  counter_.add_speaker(index_, owner_);
  counter_.facts().files.push_back(file_);
  return true;
}

void LogReader::read_records(bool is_all) {
  std::size_t own = 0;
  auto records = joiner_.take(is_all, own);
  std::string text;
  for (const auto& record : records) text.append(record.body).push_back('\n');
  MaskedText masked(text);
  const auto matches = matcher_.matches_in(masked);
  auto first = matches.begin();
  std::size_t offset = 0;
  for (auto& record : std::span(records).first(own)) {
    auto& speaker = record.prefixes.speaker;
    if (!speaker.local_rank) speaker.local_rank = owner_.local_rank;
    if (!speaker.task) speaker.task = owner_.task;
    counter_.add_speaker(index_, speaker);
    const auto end = offset + record.body.size() + 1;
    const auto last = std::find_if(first, matches.end(), [&](const LogMatch& match) { return match.start >= end; });
    read_record(record, {first, last}, masked, offset);
    weigh_last_words(record, first != last, masked, offset);
    first = last;
    offset = end;
  }
}

void LogReader::weigh_last_words(const Record& record, bool is_known, MaskedText& passage, std::size_t offset) {
  // The file's length is known only at its end.
  if (file_.lines == 0 || record.body.empty()) return;
  if (is_known || starts_like_exception(record.body)) return last_words_.reset();
  // Lines of equal length look wrapped, so each counts by itself.
  std::size_t at = 0;
  for (const auto& line : split(record.body, '\v')) {
    ++lines_since_last_words_;
    if (const auto start = start_of_failure_words(line); start && !record.prefixes.is_warning) {
      const LogMatch match{.rule = &unknown_failure_rule(), .start = at + *start, .end = at + *start + 1};
      last_words_ = sighting_of(record, match, passage, offset);
      lines_since_last_words_ = 0;
    }
    at += line.size() + 1;
  }
}

Sighting LogReader::sighting_of(const Record& record, const LogMatch& match, MaskedText& passage,
                                std::size_t offset) const {
  const auto text = passage.unmasked().substr(offset);
  // Lines of equal length look wrapped too, so only an exception is cited beyond the lines of its match.
  constexpr std::uint64_t most_wraps = 10;
  const bool is_whole = match.rule->role == Role::exception || starts_like_exception(record.body);
  const auto before = text.substr(0, match.start);
  const auto from = is_whole ? 0 : before.rfind('\v') + 1;
  const auto to = text.find_first_of(is_whole ? "\n" : "\v\n", std::max<std::size_t>(match.end, 1) - 1);
  const auto wraps = static_cast<std::uint64_t>(std::ranges::count(before.substr(0, from), '\v'));
  const auto role = match.rule->role;
  const bool is_remark = is_labelled_warning(before.substr(from, 300)) ||
                         (record.prefixes.is_warning && is_one_of(role, {Role::exception, Role::lost_peer, Role::vague,
                                                                         Role::alarm, Role::traceback}));
  Sighting sighting{.rule = match.rule,
                    .wording = match.wording,
                    .file = index_,
                    .line = std::min(record.line + wraps, record.last_line),
                    .last_line = std::min(record.line + wraps + most_wraps, record.last_line),
                    .time = record.prefixes.time,
                    .speaker = record.prefixes.speaker,
                    .has_rank_prefix = record.prefixes.has_rank && !is_remark,
                    .is_remark = is_remark,
                    .values = match.values,
                    .text = excerpt(passage, offset + from, to - from, match.start - from)};
  auto& speaker = sighting.speaker;
  const auto take = [&](const std::string& name, std::optional<int>& number) {
    if (const auto value = sighting.values.extract(name); value && (!number || role == Role::exit))
      number = rank_from(value.mapped());
  };
  // A launcher speaks of a rank, and is none itself.
  if (role == Role::exit) speaker.rank.reset();
  take("rank", speaker.rank);
  take("local", speaker.local_rank);
  take("task", speaker.task);
  if (const auto node = sighting.values.extract("node")) speaker.host = node.mapped();
  if (const auto pid = sighting.values.extract("pid"))
    speaker.pid = static_cast<int>(parse_integer(pid.mapped()).value_or(0));
  if (const auto time = sighting.values.extract("time")) sighting.time = time_from(time.mapped());
  if (!speaker.rank && role < Role::exit) {
    speaker.rank = rank_in_message(sighting.text);
    if (!speaker.rank && from > 0) speaker.rank = rank_in_message(before.substr(0, 200));
  }
  return sighting;
}

void LogReader::read_record(const Record& record, std::span<const LogMatch> matches, MaskedText& passage,
                            std::size_t offset) {
  constexpr std::size_t most_tracebacks = 8192;
  if (matches.empty() && !starts_like_exception(record.body, true)) return;
  if (tracebacks_.size() > most_tracebacks) tracebacks_.clear();
  auto& traceback = tracebacks_[record.prefixes.speaker];
  const bool follows_frame = traceback.reaches(record.line);
  const bool is_exception = starts_like_exception(record.body, follows_frame);
  const bool ends_traceback = is_exception && follows_frame;
  if (ends_traceback && traceback.is_ignored) {
    traceback = {.was_known = true};
    return;
  }
  const auto keep = [&](const LogMatch& match) {
    auto sighting = sighting_of(record, match, passage, offset);
    if (sighting.role() == Role::alarm && sighting.is_remark) return;
    if (sighting.role() == Role::exception) sighting.values["name"] = sighting.text.substr(0, sighting.text.find(':'));
    if (ends_traceback) {
      sighting.depth = traceback.depth;
      sighting.user_code = traceback.user_code;
    }
    if (!sighting.speaker.local_rank && sighting.role() != Role::exit)
      sighting.speaker.local_rank = traceback.local_rank;
    counter_.add(std::move(sighting));
  };
  const auto* vague = best_vague(matches);
  const bool is_harmless = contains_role(matches, Role::harmless);
  bool is_known = false;
  for (auto match : matches) {
    const auto role = match.rule->role;
    traceback.follow(match, record.line);
    if (ends_traceback && traceback.is_of_download && role != Role::cause && role != Role::ending && role < Role::exit)
      continue;
    is_known |= role <= Role::exit;
    match.start -= offset;
    match.end -= offset;
    if (role == Role::traceback) await_end(traceback, sighting_of(record, match, passage, offset));
    if (role == Role::harmless || role >= Role::local_start || (role == Role::vague && match.rule != vague) ||
        (role == Role::alarm && is_harmless))
      continue;
    keep(match);
    if (passage.unmasked().substr(offset + match.start, match.end - match.start + 1000).find("x across cluster]") !=
        std::string::npos)
      counter_.facts().is_abridged = true;
  }
  if (!is_exception) return;
  // What is raised while a known error is handled only wraps it.
  const bool is_wrapper = traceback.is_chained && traceback.was_known;
  if (!is_known && !is_wrapper) keep({.rule = &exception_rule()});
  traceback = {.was_known = is_known || is_wrapper};
}

}  // namespace ddpdoctor
