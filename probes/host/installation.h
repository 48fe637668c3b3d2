// What was installed beside this program, by its wheel or tarball and by its user.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "system/text/text.h"

namespace ddpdoctor {

std::filesystem::path own_program();

// Where a venv or a conda environment imports from: its own site-packages, and its base's if it was made to share them.
std::vector<std::filesystem::path> package_folders(const std::filesystem::path& prefix);

// The venv or conda environment that this program is installed in, if that has PyTorch. Nothing is run to find out.
std::optional<std::filesystem::path> own_torch_environment();

// The first py-spy in those of the folders that are absolute.
std::optional<std::string> py_spy_in(const Strings& folders);

// The one that came with this program.
std::optional<std::string> own_py_spy();

}  // namespace ddpdoctor
