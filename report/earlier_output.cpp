
#include <algorithm>
#include <array>

#include "report/formats.h"
#include "report/terminal/sections.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// The file starts with one text, and has the other soon after. White space is left out, since tools reformat.
struct Signature {
  std::string_view flag;
  std::string_view opening;
  std::string_view mark;
};

constexpr auto signatures = std::to_array<Signature>({
    {"json", R"({"schema":)", R"(,"verdict":")"},
    {"html", "<!DOCTYPEhtml>", "<title>ddpdoctor"},
    {"markdown", "##ddpdoctor", "**"},
    {"junit", "<?xml", R"(<testsuitename="ddpdoctor.)"},
    {"prometheus", "#HELPddpdoctor_", "#TYPEddpdoctor_"},
    {"csv", "collective,size,count,type,redop,root,placement,", "busbw"},
    {"emit-env", "#Writtenbyddpdoctor", "Sourceit"},
});

// Programs count its lines, so it can't have a heading. Its names are sorted, and it has nothing else.
bool is_a_list_of_good_hosts(std::string_view text) {
  if (!text.ends_with('\n')) return false;
  auto names = split(text.substr(0, text.size() - 1), '\n');
  std::erase_if(names, [](const std::string& line) { return line.starts_with("# \"") && line.ends_with('"'); });
  return std::ranges::all_of(names, is_a_host) && std::ranges::is_sorted(names, natural_less);
}

}  // namespace

bool is_earlier_output(std::string_view flag, std::string_view start) {
  if (flag == "good-hosts") return is_a_list_of_good_hosts(start);
  if (flag == "bad-hosts") {
    return std::ranges::all_of(split(trim(start), '\n'), [](const std::string& line) {
      const auto parts = words(line);
      return line.starts_with("# \"") || (parts.size() > 1 && is_a_host(parts[0]) && parts[1] == "ddpdoctor");
    });
  }
  const auto head = join(words(start.substr(0, 1024)), "");
  return std::ranges::any_of(signatures, [&](const Signature& each) {
    return each.flag == flag && head.starts_with(each.opening) && head.find(each.mark) != std::string::npos;
  });
}

}  // namespace ddpdoctor
