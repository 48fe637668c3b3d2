// What is installed beside the program, written from the tables of commands and findings.
#pragma once

#include <string>

namespace ddpdoctor {

std::string findings_page();
std::string man_page();
std::string bash_completion();
std::string zsh_completion();
std::string fish_completion();

}  // namespace ddpdoctor
