#include <set>

#include <gtest/gtest.h>

#include "diagnosis/logs/explanation.h"
#include "diagnosis/smoke/differences.h"
#include "system/containers.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

using Keys = std::set<std::string>;

template <class T>
constexpr const char* type_name = std::is_same_v<T, bool>          ? "bool"
                                  : std::is_integral_v<T>          ? "integer"
                                  : std::is_floating_point_v<T>    ? "number"
                                  : std::is_same_v<T, std::string> ? "text"
                                  : std::is_same_v<T, IpAddress>   ? "address"
                                  : std::is_same_v<T, Rate>        ? "bytes a second"
                                                                   : "seconds";

// A line for each value that a T can put in a report: its path, and its type or its name.
template <class T>
void add_keys(const std::string& path, Keys& keys) {
  if constexpr (std::is_enum_v<T>) {
    for (const auto value : all_values<T>()) keys.insert(path + " = " + std::string(name_of(value)));
  } else if constexpr (requires(T value) { value.fields(); }) {
    if (std::is_same_v<T, RunFacts> && path != "facts") return static_cast<void>(keys.insert(path + ": facts"));
    std::size_t position = 0;
    const auto add = [&]<class Field>(const Field& /*field*/) {
      if (is_stored(T::field_names, position))
        add_keys<Field>(path + "." + std::string(nth_name(T::field_names, position)), keys);
      ++position;
    };
    const T value{};
    std::apply([&](const auto&... field) { (add(field), ...); }, value.fields());
  } else if constexpr (requires { typename T::mapped_type; }) {
    add_keys<typename T::mapped_type>(path + "{}", keys);
  } else if constexpr (requires(T value) { value.has_value(); }) {
    add_keys<typename T::value_type>(path + "?", keys);
  } else if constexpr (requires(T value) { value.begin(); } && !std::is_same_v<T, std::string>) {
    add_keys<typename T::value_type>(path + "[]", keys);
  } else {
    keys.insert(path + ": " + type_name<T>);
  }
}

Keys keys_in_code() {
  Keys keys;
  add_keys<RunFacts>("facts", keys);
  add_keys<GroupRecord>("other_groups[]", keys);
  add_keys<Verdict>("verdict", keys);
  add_keys<StageResult>("stages[]", keys);
  add_keys<LaunchLine>("launch[]", keys);
  add_keys<Severity>("findings[].severity", keys);
  add_keys<Fix>("findings[].fix", keys);
  add_keys<Fitness>("smoke", keys);
  add_keys<Figures>("smoke.figures", keys);
  add_keys<decltype(differences_between_nodes({}))>("smoke.differences", keys);
  add_keys<decltype(LogOverview::unread)>("explain.unread", keys);
  for (const auto& entry : catalogue()) keys.insert("findings[].code = " + std::string(entry.id));
  return keys;
}

Keys keys_listed() {
  const std::string folder = TESTS_FOLDER "/saved/keys/";
  Keys keys;
  for (const auto& name : list_folder(folder)) {
    for (const auto& line : split(read_file(folder + name, 1 << 20).value(), '\n')) keys.insert(line);
  }
  keys.erase("");
  return keys;
}

std::string only_in(const Keys& these, const Keys& others) {
  std::string lines;
  for (const auto& key : these) lines += others.contains(key) ? "" : key + "\n";
  return lines;
}

TEST(StoredKeys, NoneIsLostOrChanged) {
  const auto lost = only_in(keys_listed(), keys_in_code());
  EXPECT_TRUE(lost.empty()) << "Saved reports have these. After a rename, keep the key with STORED_AS:\n" << lost;
}

TEST(StoredKeys, EachIsListed) {
  const auto added = only_in(keys_in_code(), keys_listed());
  EXPECT_TRUE(added.empty()) << "Put these in a new file in tests/saved/keys:\n" << added;
}

}  // namespace
}  // namespace ddpdoctor
