#include "system/process/shortage.h"

#include <cerrno>

namespace ddpdoctor {
namespace {

std::optional<Shortage>& first_shortage() {
  static std::optional<Shortage> first;
  return first;
}

}  // namespace

void note_shortage(Shortage kind) {
  if (!first_shortage()) first_shortage() = kind;
}

int noted(int error) {
  if (error == EMFILE || error == ENFILE) note_shortage(Shortage::files);
  return error;
}

std::optional<Shortage> shortage() { return first_shortage(); }

}  // namespace ddpdoctor
