#include "system/text/text.h"

#include <cstdio>

#include <gtest/gtest.h>

#include "system/text/phrases.h"
#include "tests/unit/chance.h"

namespace ddpdoctor {
namespace {

std::string printed_by_a_shell(const std::string& word) {
  // NOLINTNEXTLINE(bugprone-command-processor): a real shell is the judge
  std::FILE* shell = ::popen(("printf %s " + word).c_str(), "r");
  std::string output(4096, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), shell));
  ::pclose(shell);
  return output;
}

TEST(Text, IntegersAreDecimalAndWhole) {
  EXPECT_EQ(parse_integer("010"), 10);
  EXPECT_EQ(parse_integer("-3"), -3);
  for (const auto* bad : {"", " 1", "1 ", "0x10", "1.0", "99999999999999999999"})
    EXPECT_FALSE(parse_integer(bad)) << bad;
}

TEST(Text, StrayCharactersCanBeSeenAndRemoved) {
  EXPECT_EQ(shown("eth0\r"), R"("eth0\r")");
  EXPECT_EQ(shown("\"a\" "), R"("\"a\" ")");
  EXPECT_EQ(without_strays("\xef\xbb\xbf 'eth0'\r\n"), "eth0");
}

TEST(Text, OnlyCloseSpellingsAreSuggested) {
  EXPECT_EQ(closest_spelling("WORLD_SZIE", {"RANK", "WORLD_SIZE"}), "WORLD_SIZE");
  EXPECT_EQ(closest_spelling("master_addr", {"MASTER_PORT", "MASTER_ADDR"}), "MASTER_ADDR");
  EXPECT_FALSE(closest_spelling("PATH", {"RANK"}));
}

TEST(TextProperty, AnyBytesBecomePrintableAndSurviveHex) {
  Chance chance;
  for (int i = 0; i < 2000; ++i) {
    const auto bytes = chance.bytes(40);
    for (const char c : printable(bytes) + shown(bytes) + shell_word(bytes)) ASSERT_TRUE(c >= ' ' && c <= '~');
    ASSERT_EQ(from_hex(to_hex(bytes)), bytes);
    ASSERT_EQ(join(split(bytes, ','), ","), bytes);
  }
}

TEST(TextProperty, AShellReadsAShellWordBackExactly) {
  Chance chance;
  for (int i = 0; i < 200; ++i) {
    const auto text = chance.text("a'\"$`\\()*?~#; \t\r\x1b\xff", 12);
    ASSERT_EQ(printed_by_a_shell(shell_word(text)), text);
  }
}

TEST(Phrases, HostListsUseSlurmsNotation) {
  EXPECT_EQ(host_list({"n104", "n100", "n101", "n102"}), "n[100-102,104]");
  EXPECT_EQ(host_list({"gpu08", "gpu09", "gpu10", "login"}), "gpu[08-10],login");
  EXPECT_TRUE(natural_less("n2", "n10"));
}

TEST(Phrases, LongListsAreCutShort) {
  EXPECT_EQ(list_of({"a", "b", "c"}), "a, b and c");
  EXPECT_EQ(list_of({"a", "b", "c", "d", "e"}, 3), "a, b and 3 more");
  EXPECT_EQ(number_ranges({0, 1, 2, 3, 7}), "0-3,7");
}

}  // namespace
}  // namespace ddpdoctor
