#include "logs/traceback.h"

#include "system/containers.h"

namespace ddpdoctor {
namespace {

bool is_rendezvous(const std::string& function) {
  return is_one_of<std::string>(function,
                                {"init_process_group", "next_rendezvous", "_rendezvous", "_create_c10d_store"});
}

bool is_web_client(const std::string& file) {
  return std::ranges::any_of(std::array{"/urllib", "/requests/", "/httpx/", "/httpcore/", "/aiohttp/"},
                             [&](const char* package) { return file.find(package) != std::string::npos; });
}

}  // namespace

void Traceback::follow(const LogMatch& match, std::uint64_t at) {
  const auto role = match.rule->role;
  if (role == Role::local_start) local_rank = rank_from(match.values.at("local"));
  if (role == Role::chain) is_chained = true;
  if (role == Role::ignored) ignored_at = at;
  if (role == Role::traceback) {
    depth = Depth::unknown;
    user_code.clear();
    is_ignored = ignored_at && at <= *ignored_at + 3;
    is_of_download = false;
  }
  if (role != Role::frame) return;
  const CodePlace place{match.values.at("file"), rank_from(match.values.at("line")).value_or(0),
                        match.values.at("name")};
  line = at;
  is_ignored |= place.function == "_run_finalizers";
  is_of_download |= is_web_client(place.file);
  if (place.is_users()) user_code = place.text();
  if (place.is_users() || depth != Depth::rendezvous) {
    depth = !place.is_in_torch_distributed() ? Depth::own_code
            : is_rendezvous(place.function)  ? Depth::rendezvous
                                             : Depth::distributed;
  }
}

bool Traceback::reaches(std::uint64_t at) const {
  constexpr std::uint64_t reach_of_frame = 1000;  // lines, most of them other ranks'
  return line > 0 && at - line < reach_of_frame;
}

}  // namespace ddpdoctor
