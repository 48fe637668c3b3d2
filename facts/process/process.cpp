#include "facts/process/process.h"

#include <algorithm>

#include <fmt/format.h>

#include "facts/limits.h"

namespace ddpdoctor {
namespace {

bool has_folder(std::string path, std::string_view folder) {
  std::ranges::replace(path, '\\', '/');
  return path.find(folder) != std::string::npos;
}

}  // namespace

std::string CodePlace::text() const {
  return fmt::format("{}:{} in {}", file.substr(file.find_last_of("/\\") + 1), line, function);
}

bool CodePlace::is_users() const {
  const auto is_in = [&](std::string_view folder) { return has_folder(file, folder); };
  return !file.starts_with('<') &&
         std::ranges::none_of(words("site-packages/ dist-packages/ /lib/python /lib64/python /torch/"), is_in);
}

bool CodePlace::is_in_torch_distributed() const { return has_folder(file, "torch/distributed/"); }

bool is_plausible_list(const ProcessList& list) {
  const auto is_modest = [](const std::optional<int>& number) {
    return !number || (*number >= 0 && *number <= limits::job_ranks);
  };
  return list.processes.size() <= limits::processes && std::ranges::all_of(list.processes, [&](const JobProcess& each) {
           return is_modest(each.rank) && is_modest(each.world_size) && is_modest(each.local_rank) &&
                  is_modest(each.local_world_size) && is_modest(each.store_clients);
         });
}

}  // namespace ddpdoctor
