// Writes the man page, the page of findings and the completions into the current folder, during the build.
#include <unistd.h>

#include "packaging/manual.h"
#include "system/files.h"

int main() {
  using namespace ddpdoctor;
  for (const auto& [name, text] : {std::pair{"ddpdoctor.1", man_page()},
                                   {"ddpdoctor.bash", bash_completion()},
                                   {"findings.md", findings_page()},
                                   {"_ddpdoctor", zsh_completion()},
                                   {"ddpdoctor.fish", fish_completion()}}) {
    if (const int error = replace_file(name, text); error != 0) {
      write_all(STDERR_FILENO, std::string(name) + ": " + error_text(error) + "\n");
      return 1;
    }
  }
}
