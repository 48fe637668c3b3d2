// libFuzzer's way in. FUZZ_TARGET says which parser it leads to.
#include <cstdint>

#include "system/environment.h"
#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ddpdoctor;
  static const auto& target = fuzz_targets().at(value_of(process_environment(), "FUZZ_TARGET"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
