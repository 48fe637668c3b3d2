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
  std::ranges::replace(text, '\v', ' ');
  return (from > 0 ? "..." : "") + text + (from + longest < body.size() ? "..." : "");
}

bool is_rendezvous(const std::string& function) {
  return is_one_of<std::string>(function,
                                {"init_process_group", "next_rendezvous", "_rendezvous", "_create_c10d_store"});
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
    read_record(record, {first, last}, offset);
    first = last;
    offset = end;
  }
}

void LogReader::follow(Traceback& traceback, const LogMatch& match, std::uint64_t line) {
  const auto role = match.rule->role;
  if (role == Role::local_start) traceback.local_rank = rank_from(match.values.at("local"));
  if (role == Role::chain) traceback.is_chained = true;
  if (role == Role::traceback) {
    traceback.depth = Depth::unknown;
    traceback.user_code.clear();
  }
  if (role != Role::frame) return;
  const CodePlace place{match.values.at("file"), rank_from(match.values.at("line")).value_or(0),
                        match.values.at("name")};
  traceback.line = line;
  if (place.is_users()) traceback.user_code = place.text();
  if (place.is_users() || traceback.depth != Depth::rendezvous) {
    traceback.depth = !place.is_in_torch_distributed() ? Depth::own_code
                      : is_rendezvous(place.function)  ? Depth::rendezvous
                                                       : Depth::distributed;
  }
}

Sighting LogReader::sighting_of(const Record& record, const LogMatch& match, std::size_t start) const {
  // Lines of equal length look wrapped too, so what is cited starts with the line of the match.
  const auto before = std::string_view(record.body).substr(0, start);
  const auto from = starts_like_exception(record.body) ? 0 : before.rfind('\v') + 1;
  const auto wraps = static_cast<std::uint64_t>(std::ranges::count(before.substr(0, from), '\v'));
  Sighting sighting{.rule = match.rule,
                    .wording = match.wording,
                    .file = index_,
                    .line = std::min(record.line + wraps, record.last_line),
                    .last_line = record.last_line,
                    .time = record.prefixes.time,
                    .speaker = record.prefixes.speaker,
                    .has_rank_prefix = record.prefixes.has_rank,
                    .values = match.values,
                    .text = excerpt(std::string_view(record.body).substr(from), start - from)};
  auto& speaker = sighting.speaker;
  const auto take = [&](const std::string& name, std::optional<int>& number) {
    if (const auto value = sighting.values.extract(name); value && (!number || sighting.role() == Role::exit))
      number = rank_from(value.mapped());
  };
  // A launcher speaks of a rank, and is none itself.
  if (sighting.role() == Role::exit) speaker.rank.reset();
  take("rank", speaker.rank);
  take("local", speaker.local_rank);
  take("task", speaker.task);
  if (const auto node = sighting.values.extract("node")) speaker.host = node.mapped();
  if (const auto pid = sighting.values.extract("pid"))
    speaker.pid = static_cast<int>(parse_integer(pid.mapped()).value_or(0));
  if (const auto time = sighting.values.extract("time")) sighting.time = time_from(time.mapped());
  if (!speaker.rank && sighting.role() < Role::exit) {
    speaker.rank = rank_in_message(sighting.text);
    if (!speaker.rank && from > 0) speaker.rank = rank_in_message(before.substr(0, 200));
  }
  return sighting;
}

void LogReader::read_record(const Record& record, std::span<const LogMatch> matches, std::size_t offset) {
  constexpr std::size_t most_tracebacks = 8192;
  constexpr std::uint64_t reach_of_frame = 1000;  // lines, most of them other ranks'
  if (matches.empty() && !starts_like_exception(record.body, true)) return;
  if (tracebacks_.size() > most_tracebacks) tracebacks_.clear();
  auto& traceback = tracebacks_[record.prefixes.speaker];
  const bool follows_frame = traceback.line > 0 && record.line - traceback.line < reach_of_frame;
  const bool is_exception = starts_like_exception(record.body, follows_frame);
  const auto has = [&](const auto& holds) {
    return std::ranges::any_of(matches, [&](const LogMatch& match) { return holds(match.rule->role); });
  };
  const bool is_specific = has([](Role role) { return role <= Role::exit && role != Role::vague; });
  const bool is_known = has([](Role role) { return role <= Role::exit; });
  // Of several vague wordings, the table's first has the best next step.
  const LogRule* best_vague = nullptr;
  for (const auto& match : matches) {
    if (match.rule->role == Role::vague && !is_specific && (best_vague == nullptr || match.rule < best_vague))
      best_vague = match.rule;
  }
  const auto keep = [&](Sighting sighting) {
    if (is_exception && follows_frame) {
      sighting.depth = traceback.depth;
      sighting.user_code = traceback.user_code;
    }
    if (!sighting.speaker.local_rank && sighting.role() != Role::exit)
      sighting.speaker.local_rank = traceback.local_rank;
    ledger_.add(std::move(sighting));
  };
  for (const auto& match : matches) {
    const auto role = match.rule->role;
    follow(traceback, match, record.line);
    if (role == Role::harmless || role >= Role::local_start || (role == Role::vague && match.rule != best_vague))
      continue;
    keep(sighting_of(record, match, match.start - offset));
    if (record.body.find("x across cluster]", match.start - offset) < match.end - offset + 1000)
      ledger_.facts().is_abridged = true;
  }
  if (!is_exception) return;
  // What is raised while a known error is handled only wraps it.
  const bool is_wrapper = traceback.is_chained && traceback.was_known;
  if (!is_known && !is_wrapper) {
    auto sighting = sighting_of(record, {.rule = &exception_rule()}, 0);
    sighting.values["name"] = sighting.text.substr(0, sighting.text.find(':'));
    keep(std::move(sighting));
  }
  traceback = {.was_known = is_known || is_wrapper};
}

}  // namespace ddpdoctor
