#include "cli/output_files.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "system/files.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

using OutputFile = std::optional<std::string>;

std::string write_failure(const std::string& path, int error) {
  return fmt::format("can't write {}: {}", shown(path), error_text(error));
}

void require_writable(const OutputFile& file) {
  if (!file || file == "-") return;
  if (const int error = check_writable(*file); error != 0) throw UsageError(write_failure(*file, error));
}

}  // namespace

bool write_output(const std::string& path, const std::string& content) {
  const int error = path == "-" ? write_all(STDOUT_FILENO, content) : replace_file(path, content);
  if (error != 0) write_all(STDERR_FILENO, fmt::format("ddpdoctor: {}\n", write_failure(path, error)));
  return error == 0;
}

ExitCode exit_code_for(const Diagnosis& diagnosis, bool strict) {
  const bool warned = std::ranges::count(diagnosis.findings, Severity::warning, &Finding::severity) > 0;
  if (diagnosis.verdict == Verdict::fail || (strict && warned)) return ExitCode::failed;
  return diagnosis.verdict == Verdict::incomplete ? ExitCode::incomplete : ExitCode::passed;
}

bool check_output_files(const Arguments& arguments) {
  std::map<std::string, std::string_view> flags;
  for (const auto& [flag, file] : {std::pair{"--json", arguments.json_file},
                                   {"--emit-env", arguments.env_file},
                                   {"--csv", arguments.csv_file},
                                   {"--good-hosts", arguments.good_hosts_file}}) {
    require_writable(file);
    if (!file) continue;
    std::error_code unresolved;
    const auto real = std::filesystem::weakly_canonical(std::filesystem::absolute(*file, unresolved), unresolved);
    const auto [earlier, is_new] = flags.emplace(file == "-" || unresolved ? *file : real.string(), flag);
    if (!is_new) throw UsageError(fmt::format("{} and {} name the same file", earlier->second, flag));
  }
  return flags.contains("-");
}

}  // namespace ddpdoctor
