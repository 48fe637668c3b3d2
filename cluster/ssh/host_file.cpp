#include "cluster/ssh/host_file.h"

#include <map>

#include <fmt/format.h>

#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/text/host_ranges.h"
#include "system/text/saved_text.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

int slots_in(std::string_view text) {
  const auto count = parse_integer(text).value_or(0);
  if (count >= 1 && count <= limits::ranks_a_node) return static_cast<int>(count);
  throw std::invalid_argument(
      fmt::format("{} is not a count of ranks from 1 to {}; a port belongs in ssh's configuration", shown(text),
                  limits::ranks_a_node));
}

// "user@host:4", where the host may be an IPv6 address.
ListedHost host_in(std::string text, std::optional<int> slots) {
  ListedHost host{.slots = slots};
  if (const auto at = text.rfind('@'); at != std::string::npos) {
    host.user = text.substr(0, at);
    text.erase(0, at + 1);
    const auto parts = split(host.user, '@');
    if (contains(host.user, ':') || !std::ranges::all_of(parts, is_host))
      throw std::invalid_argument(shown(host.user) + " is not a user's name");
  }
  const auto colon = text.rfind(':');
  if (colon != std::string::npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    host.slots = slots_in(text.substr(colon + 1));
    text.resize(colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (!is_host(text) || all_digits(text)) throw std::invalid_argument(shown(text) + " is not a host name or address");
  host.name = text;
  return host;
}

std::vector<ListedHost> hosts_in(std::string line) {
  line.resize(std::min(line.find('#'), line.size()));
  line = join(words(line), " ");
  for (const auto& [loose, tight] : {std::pair{" =", "="}, {"= ", "="}, {", ", ","}}) replace_all(line, loose, tight);
  Strings lists;
  std::optional<int> slots;
  for (const auto& word : words(line)) {
    const auto key = lower_case(word.substr(0, word.find('=')));
    if (key.size() == word.size()) {
      lists.push_back(word);
    } else if (is_one_of<std::string>(key, {"slots", "count", "cpu"})) {
      slots = slots_in(word.substr(key.size() + 1));
    } else if (!is_one_of<std::string>(key, {"max_slots", "max-slots", "maxslots"})) {
      throw std::invalid_argument(shown(word) + " is not understood; expected slots=N");
    }
  }
  if (lists.empty() && slots) throw std::invalid_argument("it names no host");
  if (lists.size() > 1 && IpAddress::parse(lists[0]) && !IpAddress::parse(lists[1]))
    throw std::invalid_argument("it reads like /etc/hosts; give the address or the name");
  std::vector<ListedHost> hosts;
  for (const auto& list : lists) {
    const auto ranges = expand_ranges(list, limits::members);
    if (!ranges.error.empty()) throw std::invalid_argument(ranges.error);
    for (const auto& name : ranges.names) hosts.push_back(host_in(name, slots));
    if (hosts.size() > limits::members)
      throw std::invalid_argument(fmt::format("it names more than {} hosts", limits::members));
  }
  return hosts;
}

}  // namespace

std::vector<ListedHost> read_hosts(std::string_view text, const std::string& source) {
  const auto lines = split(with_plain_spacing(std::string(text)), '\n');
  std::vector<ListedHost> hosts;
  std::map<std::string, std::size_t> known;
  for (std::size_t number = 0; number < lines.size(); ++number) {
    try {
      for (auto& host : hosts_in(lines[number])) {
        const auto [entry, is_new] = known.try_emplace(lower_case(host.name), hosts.size());
        auto& kept = is_new ? hosts.emplace_back(host) : hosts[entry->second];
        if (!is_new) kept.slots = slots_in(std::to_string(kept.slots.value_or(1) + host.slots.value_or(1)));
      }
      if (hosts.size() > limits::members)
        throw std::invalid_argument(fmt::format("that makes more than {} hosts", limits::members));
    } catch (const std::invalid_argument& refusal) {
      throw UsageError(fmt::format("{}{} {}: {}", source, lines.size() > 1 ? fmt::format(", line {},", number + 1) : "",
                                   shown(trim(lines[number])), refusal.what()));
    }
  }
  if (hosts.empty()) throw UsageError(source + " names no host");
  return hosts;
}

}  // namespace ddpdoctor
