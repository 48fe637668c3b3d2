#include "report/saved/aliases.h"

#include <re2/re2.h>

#include <fmt/format.h>

#include "report/saved/address_aliases.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t longest_word = 255;
constexpr std::string_view digits = "0123456789";

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }
bool ends_word(std::string_view text, std::size_t at) { return at == text.size() || !is_in_word(text[at]); }

// It tells nothing of anybody, and replacing it would garble the report's own sentences.
bool is_common(std::string_view word) {
  static const auto common = words(
      "localhost localdomain local master worker node host head login server unnamed root user admin test nobody "
      "none default auto cpu gpu cuda gloo nccl rank job port python python3 train.py a");
  return word.empty() || all_digits(word) || contains(common, word);
}

RE2 pattern(const char* text) { return {text, RE2::Latin1}; }

// The length of the match at the start of the text, or 0.
std::size_t length_at_start(std::string_view text, const RE2& regex, std::size_t longest) {
  text = text.substr(0, longest);
  const re2::StringPiece whole(text.data(), text.size());
  re2::StringPiece match;
  return regex.Match(whole, 0, whole.size(), RE2::ANCHOR_START, &match, 1) ? match.size() : 0;
}

// The address that a text starts with, and its length.
std::optional<std::pair<IpAddress, std::size_t>> address_at(std::string_view text) {
  constexpr std::size_t longest = 52;
  for (const std::string_view letters : {"0123456789abcdefABCDEF:.", "0123456789."}) {
    auto run = text.substr(0, longest);
    run = run.substr(0, run.find_first_not_of(letters));
    // A full stop, a colon or a port may follow it.
    for (const auto length : {run.size(), run.find_last_not_of(":.") + 1, run.rfind(':')}) {
      if (length < 2 || length > run.size() || !ends_word(text, length)) continue;
      if (const auto address = IpAddress::parse(run.substr(0, length))) return std::pair(*address, length);
    }
  }
  return std::nullopt;
}

bool is_file_name(std::string_view name) {
  static const auto regex = pattern(
      R"(.*\.(py|ipynb|sh|sbatch|log|out|err|txt|gz|json|ya?ml|pt|pth|ckpt|safetensors|bin|csv|parquet|jsonl|npy|pkl|conf|c|cc|cpp|cu|h|hpp))");
  return RE2::FullMatch(re2::StringPiece(name.data(), name.size()), regex);
}

}  // namespace

Aliases::Word& Aliases::word(std::string_view text, const std::function<std::string()>& make_alias) {
  auto& entry = words_[std::string(text)];
  if (entry.alias.empty()) entry.alias = make_alias();
  if (text.size() <= longest_word) lengths_.insert(text.size());
  return entry;
}

std::string Aliases::numbered(std::string_view kind, std::string_view text) {
  auto& known = numbers_[std::string(kind)];
  return std::to_string(known.try_emplace(std::string(text), known.size() + 1).first->second);
}

// In letters, since a host's own number follows.
std::string Aliases::host_alias() {
  constexpr std::size_t letters = 26;
  std::string name;
  for (auto number = ++hosts_; number > 0; number = (number - 1) / letters)
    name.insert(name.begin(), static_cast<char>('a' + ((number - 1) % letters)));
  return "host" + name;
}

void Aliases::add_host(std::string_view name) {
  if (IpAddress::parse(name.substr(0, name.find('%')))) return;
  const auto label = name.substr(0, name.find_first_of(".#"));
  if (const auto domain = name.substr(label.size()); domain.starts_with('.')) {
    const auto bare = domain.substr(1, domain.find('#') - 1);
    if (!is_common(bare))
      word(bare, [&] { return fmt::format("domain{}.example", numbered("domain", bare)); }).is_whole = true;
  }
  if (is_common(label)) return;
  constexpr std::size_t longest_number = 9;
  auto stem = label.substr(0, label.find_last_not_of(digits) + 1);
  if (label.size() - stem.size() > longest_number) stem = label;
  // A message shows odd characters as escapes.
  const auto quoted = shown(stem);
  const auto alias = word(stem, [&] { return host_alias(); }).alias;
  for (const auto& form :
       {std::string(stem), printable(stem), quoted.substr(1, quoted.rfind('"') - 1), shell_word(stem)}) {
    auto& entry = word(form, [&] { return std::string(alias); });
    (stem == label ? entry.is_whole : entry.is_stem) = true;
  }
}

void Aliases::add_label(std::string_view text, std::string_view kind) {
  if (!is_common(text)) word(text, [&] { return std::string(kind) + numbered(kind, text); }).is_whole = true;
}

std::string Aliases::digest_alias(std::string_view digest) {
  return fmt::format("{:0>{}}", numbered("digest", digest), digest.size());
}

void Aliases::add_digest(std::string_view text) {
  constexpr std::size_t shortest = 10;
  if (text.size() >= shortest && text.find_first_not_of("0123456789abcdef") == std::string_view::npos)
    word(text, [&] { return digest_alias(text); }).is_whole = true;
}

void Aliases::keep(std::string_view text) {
  if (!text.empty()) word(text, [&] { return std::string(text); }).is_whole = true;
}

void Aliases::add_serial(std::string_view number) {
  constexpr std::size_t shortest = 6;  // some boards give 0
  if (number.size() >= shortest) word(number, [&] { return "serial" + numbered("serial", number); }).is_whole = true;
}

void Aliases::add_user(std::string_view name) { add_label(name, "user"); }

// Known whole, a path may have spaces and odd characters in it.
void Aliases::add_path(std::string_view path) {
  if (is_common(path) || path.find_first_not_of("./-") == std::string_view::npos) return;
  for (const auto& form : {std::string(path), printable(path)})
    word(form, [&] { return path_alias(path); }).is_whole = true;
}

// What belongs to the system or to an installed package is kept: it says which library or which line of it.
std::string Aliases::path_alias(std::string_view path) {
  static const auto of_system = pattern(
      R"(/(dev|proc|sys)(/[\w.:-]+)*|/etc/[\w.-]+|/(tmp|home)/?|(/usr(/local(/cuda[\d.-]*)?)?)?/(s?bin|lib(64)?(/\w+-linux-gnu)?|compat)/[\w.+-]+|<.*>)");
  static const auto of_package = pattern(
      R"((.*?)(/(?:(?:site|dist)-packages|lib(?:64)?/python[\d.]+|torch|gloo|aten|c10)/[\w./+-]+|/lib[\w+-]+\.so[\d.]*|/bin/python[\d.]*))");
  const re2::StringPiece whole(path.data(), path.size());
  if (is_common(path) || RE2::FullMatch(whole, of_system)) return std::string(path);
  std::string own(path);
  std::string kept;
  if (!RE2::FullMatch(whole, of_package, &own, &kept) && is_file_name(path)) kept = path.substr(path.rfind('.'));
  return fmt::format("{}path{}{}", path.starts_with('/') ? "/" : "", numbered("path", own), kept);
}

void Aliases::learn(std::string_view text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (i > 0 && is_in_word(text[i - 1])) continue;
    if (const auto found = address_at(text.substr(i))) add_address(found->first);
  }
  const auto each_match = [&](const RE2& regex, const auto& add) {
    re2::StringPiece rest(text.data(), text.size());
    for (std::string found; RE2::FindAndConsume(&rest, regex, &found);) add(found);
  };
  static const std::array hosts{
      pattern(R"(peer ([A-Za-z][\w.-]*)<\d+>)"),
      pattern(R"(srun: error: ([A-Za-z][\w.-]*): task)"),
      pattern(
          R"(\b([A-Za-z][\w-]*(?:\.[\w-]+)*\.(?:internal|local|lan|com|org|net|edu|gov|io|ai))(?:[^\w.]|_\d|\.?$))"),
      pattern(R"([Nn]ode '([\w.-]+)_\d+_\d+')"),
      pattern(
          R"((?:--master[ =]|--master[-_]addr[ =]|MASTER_ADDR=|tcp://|\w@|\b(?:[Hh]ostname|host)\s*[:=] ?)'?([A-Za-z][\w.-]*\w))"),
      pattern(R"(\(['"]?([A-Za-z][\w.-]*)['"]?, \d{4,5}\))"),
      pattern(R"((?:^|[ \[("'=])([A-Za-z][\w.-]*)\]?:\d{4,7}\b)")};
  for (const auto& regex : hosts) {
    each_match(regex, [&](const std::string& name) {
      if (!is_file_name(name) && !is_one_of<std::string>(name, {"HOST", "MASTER", "NODE"})) add_host(name);
    });
  }
  static const auto job = pattern(R"(rendezvous '([^']+)')");
  each_match(job, [&](const std::string& id) { add_label(id, "job"); });
  static const std::array users{pattern(R"((?:/home/|/[Uu]sers/)([\w.-]+))"),
                                pattern(R"((?:^|[^\w:.-])([a-z_][\w.-]*)@\w)")};
  for (const auto& regex : users) each_match(regex, [&](const std::string& name) { add_user(name); });
}

IpAddress Aliases::replace(const IpAddress& address) {
  if (address_aliases_.empty()) address_aliases_ = aliases_for(addresses_);
  const auto alias = address_aliases_.find(address);
  return alias != address_aliases_.end() ? alias->second : aliases_for({address}).at(address);
}

Aliases::Match Aliases::match_word(std::string_view text) const {
  for (const auto length : lengths_) {
    const auto found = length <= text.size() ? words_.find(text.substr(0, length)) : words_.end();
    if (found == words_.end()) continue;
    const auto& [alias, is_whole, is_stem] = found->second;
    const auto number_end = std::min(text.find_first_not_of(digits, length), text.size());
    const bool has_number = number_end > length ? ends_word(text, number_end) : text.substr(length).starts_with('[');
    if ((is_whole && ends_word(text, length)) || (is_stem && has_number)) return {length, alias};
  }
  return {};
}

Aliases::Match Aliases::match_address(std::string_view text) {
  const auto found = address_at(text);
  if (!found) return {};
  const auto& [address, length] = *found;
  const auto alias = replace(address);
  return {length, alias == address ? std::string(text.substr(0, length)) : alias.text()};
}

Aliases::Match Aliases::match_hardware(std::string_view text) {
  constexpr std::size_t longest = 100;
  static const auto card = pattern(R"([[:xdigit:]]{2}(:[[:xdigit:]]{2}){5}((:[[:xdigit:]]{2}){14})?)");
  static const auto named = pattern(R"((GPU-|MIG-)[[:xdigit:]]{4}[[:xdigit:]-]*|enx[[:xdigit:]]{12})");
  if (const auto length = length_at_start(text, named, longest); length > 0)
    return {length, fmt::format("{}-{}", text.substr(0, 3), numbered("device", text.substr(0, length)))};
  const auto length = length_at_start(text, card, longest);
  if (length == 0 || text.starts_with("00:00:00:00:00:00")) return {};
  return {length, "mac" + numbered("mac", text.substr(0, length))};
}

// A URL of the web, of a bucket or with a user in it, or what looks like a digest.
Aliases::Match Aliases::match_private(std::string_view text) {
  constexpr std::size_t longest = 4096;
  static const auto url = pattern(
      R"(((https?|s3a?|gs|az|abfss?|hdfs|ftp|ssh|git|oci|hf)://|[a-z][a-z\d+]*://[^\s/'"<>]*@)[^\s'"<>]*[^\s'"<>.,;)])");
  static const auto digest = pattern(R"([[:xdigit:]]{16,}\b)");
  if (const auto length = length_at_start(text, url, longest); length > 0)
    return {length, fmt::format("{}://url{}", text.substr(0, text.find(':')), numbered("url", text.substr(0, length)))};
  const auto found = text.substr(0, length_at_start(text, digest, longest));
  if (found.empty() || all_digits(found)) return {};
  return {found.size(), digest_alias(found)};
}

Aliases::Match Aliases::match_path(std::string_view text) {
  constexpr std::size_t longest = 4096;
  static const auto regex = pattern(R"([\w.~+@%-]*([/\\][\w.~+@%=\x80-\xff-]+)+|[\w.+-]+)");
  auto path = text.substr(0, length_at_start(text, regex, longest));
  while (path.ends_with('.')) path.remove_suffix(1);
  static const auto source = pattern(R"([\w./+-]*\.(c|cc|cpp|cu|h|hpp)|(rendezvous|distributed_c10d|api|run)\.py)");
  const bool is_rooted =
      path.starts_with('/') || path.starts_with("~/") || path.starts_with("./") || path.starts_with("../");
  const bool is_own_file = is_file_name(path) && !RE2::FullMatch(re2::StringPiece(path.data(), path.size()), source);
  if (!is_rooted && !is_own_file) return {};
  const auto known = words_.find(path);
  return {path.size(), known != words_.end() && known->second.is_whole ? known->second.alias : path_alias(path)};
}

std::string Aliases::replace(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size();) {
    const auto rest = text.substr(i);
    Match match;
    if (rest.starts_with("://")) {
      match = {3, "://"};
    } else if (i == 0 || !is_in_word(text[i - 1])) {
      // The longest wins, and of equals the first.
      match = match_word(rest);
      const bool is_in_name =
          i > 0 && contains(std::string_view("._-/\\"), text[i - 1]) && !text.substr(0, i).ends_with("://");
      for (auto& other : std::array{match_private(rest), match_hardware(rest), match_address(rest),
                                    is_in_name ? Match{} : match_path(rest)}) {
        if (other.length > match.length) match = std::move(other);
      }
    }
    result += match.length > 0 ? match.alias : std::string(1, text[i]);
    i += std::max<std::size_t>(match.length, 1);
  }
  return result;
}

}  // namespace ddpdoctor
