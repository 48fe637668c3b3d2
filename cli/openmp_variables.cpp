#include "cli/openmp_variables.h"

#include <unistd.h>

#include <string_view>

namespace ddpdoctor {
namespace {

constexpr char mask = '\1';

// In OMP_ and GOMP_, changes the letter O.
void replace_letter(char** variables, char from, char to) {
  for (; variables != nullptr && *variables != nullptr; ++variables) {
    char* letter = *variables + (**variables == 'G' ? 1 : 0);
    if (*letter == from && std::string_view(letter + 1).starts_with("MP_")) *letter = to;
  }
}

void hide(int /*count*/, char** /*words*/, char** variables) { replace_letter(variables, 'O', mask); }

// The loader calls these before any library's own start-up code.
[[gnu::used, gnu::section(".preinit_array")]] void (*const hide_at_load)(int, char**, char**) = hide;

}  // namespace

void reveal_openmp_variables() { replace_letter(environ, mask, 'O'); }

}  // namespace ddpdoctor
