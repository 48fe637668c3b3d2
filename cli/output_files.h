// The files that flags name, and the exit code.
#pragma once

#include "cli/arguments.h"
#include "report/terminal.h"

namespace ddpdoctor {

enum class ExitCode : std::uint8_t { passed = 0, failed = 1, unusable = 2, incomplete = 3 };

ExitCode exit_code_for(const Diagnosis& diagnosis, bool strict);

// Whether one of them is standard output. Throws UsageError where one can't be written, or is also an input.
bool check_output_files(const Arguments& arguments);
// It says why not, where it can't.
bool write_output(const std::string& path, const std::string& content);
// In each format that was asked for. Standard output is left alone without `may_print`.
bool save_report(const Report& report, const Arguments& arguments, bool may_print);
// Saves it, and shows it on `fd`.
ExitCode deliver(const Report& report, const Arguments& arguments, int fd, const TerminalStyle& style);

}  // namespace ddpdoctor
