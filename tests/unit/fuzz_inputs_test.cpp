#include <gtest/gtest.h>

#include "system/files.h"
#include "tests/fuzz/targets.h"

namespace ddpdoctor {
namespace {

// The seeds, and every input with which the fuzzer has found a fault.
TEST(FuzzInputs, EachParserKeepsItsPromises) {
  for (const auto& [name, target] : fuzz_targets()) {
    const auto folder = std::string(TESTS_FOLDER "/fuzz/inputs") + "/" + name + "/";
    const auto files = list_folder(folder);
    EXPECT_FALSE(files.empty()) << name;
    for (const auto& file : files) EXPECT_NO_THROW(target(read_file(folder + file, 1 << 20).value())) << folder << file;
  }
}

}  // namespace
}  // namespace ddpdoctor
