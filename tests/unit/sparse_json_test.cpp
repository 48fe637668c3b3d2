#include "system/sparse_json.h"

#include <gtest/gtest.h>

namespace ddpdoctor {
namespace {

struct Inner {
  int count = 1;
  std::vector<int> list;
  DDPDOCTOR_FIELDS(count, list)
};

struct Outer {
  Inner inner{.count = 2, .list = {7}};
  std::optional<Inner> maybe;
  std::vector<Inner> many;
  std::variant<int, Inner> either;
  DDPDOCTOR_FIELDS(inner, maybe, many, either)
};

TEST(SparseJson, LeavesOutWhatTheReaderHasAlready) {
  EXPECT_EQ(json_text(sparse_json(Inner{})), "{}");
  EXPECT_EQ(json_text(sparse_json(Inner{.count = 0})), R"({"count":0})");
}

TEST(SparseJson, ReadsBackWhereAHolderOverridesItsPartsDefaults) {
  for (const Inner& inner : {Inner{}, Inner{.count = 0}, Inner{.count = 2}, Inner{.count = 2, .list = {7}}}) {
    const Outer sent{.inner = inner, .maybe = inner, .many = {inner, Inner{}}, .either = inner};
    const auto received = parse_json<Outer>(json_text(sparse_json(sent)));
    EXPECT_EQ(json_text(save_json(received)), json_text(save_json(sent)));
  }
}

}  // namespace
}  // namespace ddpdoctor
