#include "facts/job/job_view.h"

#include <algorithm>
#include <cctype>

#include "system/containers.h"

namespace ddpdoctor {

PathRole role_of_flag(std::string_view flag) {
  auto spaced = lower_case(flag);
  std::ranges::replace_if(spaced, [](char c) { return std::isalpha(static_cast<unsigned char>(c)) == 0; }, ' ');
  const auto parts = words(spaced);
  const auto has = [&](std::string_view starts) {
    return std::ranges::any_of(words(starts), [&](const std::string& start) {
      return std::ranges::any_of(parts, [&](const std::string& part) { return part.starts_with(start); });
    });
  };
  const auto ends_in = [&](const std::string& end) { return !parts.empty() && parts.back().ends_with(end); };
  if (has("secret passw credential") || std::ranges::any_of(words("token key pass pwd auth"), ends_in))
    return PathRole::secret;
  // The likelier sign first, as in --data-cache, --resume-from-checkpoint and --data-root.
  if (has("out save log cache tmp temp result export dump wandb tensorboard profil")) return PathRole::output;
  if (has("resume load restore init pretrain data")) return PathRole::input;
  if (has("checkpoint ckpt work scratch root run")) return PathRole::output;
  return has("input train val eval test config cfg model weight tokenizer vocab corpus deepspeed image annot")
             ? PathRole::input
             : PathRole::unknown;
}

JobViews JobViews::of(std::vector<JobView> members) {
  const auto has_answered = [](const JobView& view) { return !view.python.version.empty(); };
  const auto* first = first_where(members, has_answered);
  auto everywhere = first != nullptr ? first->python.packages : Packages{};
  for (const auto& view : members) {
    if (!has_answered(view)) continue;
    const auto& own = view.python.packages;
    std::erase_if(everywhere, [&](const auto& package) {
      const auto found = own.find(package.first);
      return found == own.end() || found->second != package.second;
    });
  }
  for (auto& view : members)
    std::erase_if(view.python.packages, [&](const auto& package) { return everywhere.contains(package.first); });
  return {std::move(members), std::move(everywhere)};
}

}  // namespace ddpdoctor
