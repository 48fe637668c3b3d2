#include "logs/log_reader.h"

#include <algorithm>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

// The part of a long line that is around the match.
std::string excerpt(std::string_view body, std::size_t start) {
  constexpr std::size_t longest = 240;
  constexpr std::size_t lead = 100;
  const auto from = body.size() <= longest || start <= lead ? 0 : std::min(start - (lead / 2), body.size() - longest);
  std::string text(body.substr(from, longest));
  std::ranges::replace_if(text, [](char c) { return c == '\v' || c == '\n'; }, ' ');
  return (from > 0 ? "..." : "") + text + (from + longest < body.size() ? "..." : "");
}

bool is_labelled_warning(std::string_view before) {
  return before.find("WARNING") != std::string_view::npos || before.find("Warning: ") != std::string_view::npos;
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

LogReader::LogReader(LogMatcher& matcher, Ledger& ledger, std::string name)
    : matcher_(matcher),
      ledger_(ledger),
      file_{.name = std::move(name)},
      index_(ledger.facts().files.size()),
      owner_(speaker_of_file(file_.name)),
      sieve_(matcher.filter(), [this](const RawLine& line) {
        if (line.follows_gap || passage_.is_full()) read_passage(line.follows_gap);
        passage_.add(line);
      }) {}

void LogReader::feed(std::string_view piece) {
  file_.size += piece.size();
  sieve_.feed(piece);
}

void LogReader::finish() {
  file_.lines = sieve_.finish();
  read_passage(true);
  ledger_.add_speaker(index_, owner_);
  ledger_.facts().files.push_back(file_);
}

void LogReader::read_passage(bool is_all) {
  std::size_t own = 0;
  auto records = passage_.take(is_all, own);
  std::string text;
  for (const auto& record : records) text.append(record.body).push_back('\n');
  const auto matches = matcher_.matches_in(text);
  auto first = matches.begin();
  std::size_t offset = 0;
  for (auto& record : std::span(records).first(own)) {
    auto& speaker = record.prefixes.speaker;
    if (!speaker.local_rank) speaker.local_rank = owner_.local_rank;
    if (!speaker.task) speaker.task = owner_.task;
    ledger_.add_speaker(index_, speaker);
    const auto end = offset + record.body.size() + 1;
    const auto last = std::find_if(first, matches.end(), [&](const LogMatch& match) { return match.start >= end; });
    read_record(record, {first, last}, text, offset);
    first = last;
    offset = end;
  }
}

Sighting LogReader::sighting_of(const Record& record, const LogMatch& match, std::string_view text) const {
  // Lines of equal length look wrapped too, so only an exception is cited beyond the lines of its match.
  constexpr std::uint64_t most_wraps = 10;
  const bool is_whole = match.rule->role == Role::exception || starts_like_exception(record.body);
  const auto before = text.substr(0, match.start);
  const auto from = is_whole ? 0 : before.rfind('\v') + 1;
  const auto to = text.find_first_of(is_whole ? "\n" : "\v\n", std::max<std::size_t>(match.end, 1) - 1);
  const auto wraps = static_cast<std::uint64_t>(std::ranges::count(before.substr(0, from), '\v'));
  const auto role = match.rule->role;
  const bool is_remark = is_labelled_warning(before.substr(from, 300)) ||
                         (record.prefixes.is_warning && is_one_of(role, {Role::exception, Role::loss, Role::vague}));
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
                    .text = excerpt(text.substr(from, to - from), match.start - from)};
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

void LogReader::read_record(const Record& record, std::span<const LogMatch> matches, std::string_view text,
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
    auto sighting = sighting_of(record, match, text.substr(offset));
    if (sighting.role() == Role::exception) sighting.values["name"] = sighting.text.substr(0, sighting.text.find(':'));
    if (ends_traceback) {
      sighting.depth = traceback.depth;
      sighting.user_code = traceback.user_code;
    }
    if (!sighting.speaker.local_rank && sighting.role() != Role::exit)
      sighting.speaker.local_rank = traceback.local_rank;
    ledger_.add(std::move(sighting));
  };
  const auto* vague = best_vague(matches);
  bool is_known = false;
  for (auto match : matches) {
    const auto role = match.rule->role;
    traceback.follow(match, record.line);
    if (ends_traceback && traceback.is_of_download && role != Role::cause && role != Role::ending && role < Role::exit)
      continue;
    is_known |= role <= Role::exit;
    if (role == Role::harmless || role >= Role::local_start || (role == Role::vague && match.rule != vague)) continue;
    match.start -= offset;
    match.end -= offset;
    keep(match);
    if (text.substr(offset + match.start, match.end - match.start + 1000).find("x across cluster]") !=
        std::string::npos)
      ledger_.facts().is_abridged = true;
  }
  if (!is_exception) return;
  // What is raised while a known error is handled only wraps it.
  const bool is_wrapper = traceback.is_chained && traceback.was_known;
  if (!is_known && !is_wrapper) keep({.rule = &exception_rule()});
  traceback = {.was_known = is_known || is_wrapper};
}

}  // namespace ddpdoctor
