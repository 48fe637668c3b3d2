#include "cli/input_files.h"

#include <unistd.h>

#include <fmt/format.h>

#include "cli/output_files.h"
#include "system/files.h"
#include "system/text/phrases.h"

namespace ddpdoctor {

std::unique_ptr<Watchdog> watch_file_system(Duration timeout, std::string_view contents) {
  const auto limit = timeout + 2s;  // a pipe's own deadline comes first
  auto message = fmt::format("ddpdoctor: the {}' file system did not answer for {}\n", contents, duration_text(limit));
  return std::make_unique<Watchdog>(limit, [message = std::move(message)] {
    write_all(STDERR_FILENO, message);
    ::_exit(static_cast<int>(ExitCode::unusable));
  });
}

}  // namespace ddpdoctor
