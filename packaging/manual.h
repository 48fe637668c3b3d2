// What is installed beside the program, written from cli/flags.h.
#pragma once

#include <string>

namespace ddpdoctor {

std::string man_page();
std::string bash_completion();
std::string zsh_completion();
std::string fish_completion();

}  // namespace ddpdoctor
