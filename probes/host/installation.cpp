#include "probes/host/installation.h"

#include <unistd.h>

#include <algorithm>

#include "system/containers.h"
#include "system/files.h"

namespace ddpdoctor {

std::filesystem::path own_program() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown);
}

std::vector<std::filesystem::path> package_folders(const std::filesystem::path& prefix) {
  std::vector prefixes{prefix};
  const auto settings = split(read_file(prefix / "pyvenv.cfg").value_or(""), '\n');
  constexpr std::string_view home = "home = ";
  for (const auto& line : settings) {
    if (line.starts_with(home) && contains(settings, "include-system-site-packages = true"))
      prefixes.push_back(std::filesystem::path(line.substr(home.size())).parent_path());
  }
  std::vector<std::filesystem::path> folders;
  for (const auto& each : prefixes) {
    for (const auto& name : list_folder(each / "lib")) {
      if (name.starts_with("python")) folders.push_back(each / "lib" / name / "site-packages");
    }
  }
  return folders;
}

std::optional<std::filesystem::path> own_torch_environment() {
  auto prefix = own_program().parent_path().parent_path();
  const auto has_torch = [](const std::filesystem::path& folder) {
    return ::access((folder / "torch/version.py").c_str(), F_OK) == 0;
  };
  // `pip install --user` gives the same layout, but no interpreter.
  if (::access((prefix / "bin/python").c_str(), X_OK) != 0 || std::ranges::none_of(package_folders(prefix), has_torch))
    return std::nullopt;
  return prefix;
}

std::optional<std::string> py_spy_in(const Strings& folders) {
  for (const auto& folder : folders) {
    auto path = folder + "/py-spy";
    if (folder.starts_with('/') && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

std::optional<std::string> own_py_spy() {
  const auto folder = own_program().parent_path();
  // One that the user has installed beside the program may know a newer Python.
  return py_spy_in({folder, folder.parent_path() / "libexec/ddpdoctor"});
}

}  // namespace ddpdoctor
