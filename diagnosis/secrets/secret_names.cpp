#include "diagnosis/secrets/secret_names.h"

#include <algorithm>

#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

bool has_form(std::string_view text, const RE2& form) { return RE2::FullMatch({text.data(), text.size()}, form); }

// "aws_secret_key" from "--awsSecret-KEY2", and "api_key" from the last two words of "API key".
std::string snake_case(const SettingName& name) {
  static const RE2 hump("([a-z])([A-Z])", RE2::Latin1);
  static const RE2 edges(R"(^[-_]+|[-_\d]+$)", RE2::Latin1);
  const auto& before = name.before;
  const auto lead = lower_case(before.substr(before.size() - std::min<std::size_t>(before.size(), 8)));
  std::string snake(name.text);
  RE2::GlobalReplace(&snake, hump, R"(\1_\2)");
  RE2::GlobalReplace(&snake, edges, "");
  std::ranges::replace(snake, '-', '_');
  for (const auto* word : {"api", "access", "secret", "private", "auth"}) {
    if (lead.ends_with(std::string(word) + ' ') && !name.is_flag()) snake.insert(0, std::string(word) + '_');
  }
  return lower_case(snake);
}

// A long run of letters and digits that is no word and no number.
bool looks_random(std::string_view value) {
  static const RE2 long_run(R"(([A-Za-z\d]{12,}))", RE2::Latin1);
  static const RE2 ordinary(R"(\d+|(?:[A-Z][a-z]{1,19}|^[a-z]{2,20})+\d{0,2})", RE2::Latin1);
  re2::StringPiece rest(value.data(), value.size());
  for (std::string run; RE2::FindAndConsume(&rest, long_run, &run);) {
    if (!has_form(run, ordinary)) return true;
  }
  return false;
}

// "input_ids", "layer1.0.weight", "/default_pg/0//cpu//0/1", "<pad>" or "50256".
bool reads_as_name(std::string_view value) {
  static const RE2 name(R"([A-Z]?[a-z_ -]+(?:[_:-]\d+)*|[\w:/.-]*[/.][\w:/.-]*|[<\[].*|-?\d{1,7}|.{1,3})", RE2::Latin1);
  return has_form(value, name) && !looks_random(value);
}

}  // namespace

const RE2& secret_stems() {
  static const RE2 stems(R"((?i)pass|pwd|secret|token|key|credential|auth|bearer|cookie|sig|_pat\b)", RE2::Latin1);
  return stems;
}

Secrecy secrecy_of(const SettingName& name) {
  static const RE2 of_text(
      R"((?:.*_)?(?:eos|bos|pad|unk|sep|cls|mask|special|start|end|stop|next|per|max|new|first|last|image|video)_token)",
      RE2::Latin1);
  static const RE2 sure(
      R"(.*(?:pass(?:word|wd|phrase)|secret|credentials?|authorization|[a-z]_?token|_pwd|access_signature|key_base)"
      R"(|(?:api|access|secret|private|auth|account|license|subscription|encryption|signing|app|wandb|client)_?key))"
      R"(|(?:.*_)?(?:db|pg|mysql|redis|smtp|user|admin|root|proxy|ssh)_?pass)",
      RE2::Latin1);
  static const RE2 variable(R"((?:[A-Z\d_]*(?:KEY|TOKEN|_PASS|_AUTH|_PAT)|PASS)[_\d]*|Pwd|pwd)", RE2::Latin1);
  static const RE2 likely(R"((?:.*_)?(?:key|auth|token))", RE2::Latin1);
  static const RE2 related(R"((?:.*_)?(?:password|secret|token|api_keys?)_.*|.*api_keys|secrets|passwords)",
                           RE2::Latin1);
  static const RE2 of_secret(R"(.*_(?:file|path|dir|name|ids?|url|type|len|length|count|limit|size))", RE2::Latin1);
  constexpr std::size_t lead = 16;
  static const RE2 article(R"((?i)(?:.*\W)?(?:a|the|same|shared|no|one|another|argument) )", RE2::Latin1);

  const auto snake = snake_case(name);
  const bool is_in_query = name.before.ends_with('?') || name.before.ends_with('&') || name.before.ends_with("&amp;");
  if (has_form(snake, of_text)) return Secrecy::none;
  if (is_in_query && (snake == "sig" || snake.ends_with("signature") || has_form(snake, likely)))
    return Secrecy::always;
  if (snake == "cookie" || snake == "set_cookie") return Secrecy::whole_line;
  if (snake == "bearer") return Secrecy::next_word;
  const bool is_in_quotes = name.before.ends_with('\'') || name.before.ends_with('"');
  const bool is_sure = has_form(snake, sure) || (snake == "pass" && (is_in_quotes || name.is_flag()));
  if (is_sure || snake == "token" || has_form(name.text, variable)) {
    // A sentence about a flag is no command line.
    const auto before = name.before.substr(name.before.size() - std::min(name.before.size(), lead));
    if (name.is_flag() && has_form(before, article)) return Secrecy::if_no_name;
    return is_sure ? Secrecy::always : Secrecy::if_no_figure;
  }
  if (has_form(snake, likely)) return Secrecy::if_no_name;
  if (has_form(snake, related)) return has_form(snake, of_secret) ? Secrecy::none : Secrecy::if_no_name;
  return snake == "sig" || snake == "signature" ? Secrecy::if_random : Secrecy::none;
}

bool is_secret(Secrecy secrecy, Binding binding, std::string_view value, bool is_quoted) {
  static const RE2 nothing(R"((?i)|none|null|nil|true|false|unset|\**|\.*|[(\[{].?|<\w+>)", RE2::Latin1);
  static const RE2 sentence(
      R"((?i)a|an|the|and|or|is|are|was|not|no|to|in|on|of|for|from|with|that|must|expected|required|missing|invalid)"
      R"(|field|please|[({].*)",
      RE2::Latin1);
  static const RE2 of_bearer("(?i)tokens?|auth(?:entication|orization)?|scheme|header", RE2::Latin1);
  static const RE2 figure(R"(-?\d{1,6}(?:\.\d+)?[a-z]{0,2}|0x[[:xdigit:]]{1,4}|[<\[].*[>\]|]|.{1,2})", RE2::Latin1);
  if (has_form(value, nothing) || (!is_quoted && has_form(value, sentence))) return false;
  if (binding == Binding::flag && value.starts_with("--")) return false;
  if (secrecy == Secrecy::next_word) return !has_form(value, of_bearer);
  if (binding == Binding::prose) {
    static const RE2 mixed(R"(.*[A-Za-z].*\d.*|.*\d.*[A-Za-z].*)", RE2::Latin1);
    const bool is_odd = (is_quoted || has_form(value, mixed)) && !reads_as_name(value);
    return looks_random(value) || (secrecy == Secrecy::always && is_odd);
  }
  if (secrecy == Secrecy::if_random) return looks_random(value);
  if (secrecy == Secrecy::if_no_figure) return !has_form(value, figure);
  return secrecy != Secrecy::if_no_name || !reads_as_name(value);
}

}  // namespace ddpdoctor
