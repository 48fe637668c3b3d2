

#include "diagnosis/rendezvous/rules.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view use_another_store =
    "Put the file in a folder that every node mounts, can write to and can lock (NFS with locking, or Lustre with "
    "flock), or use a tcp:// URL, which needs no shared folder.";

std::string trouble_with(const FileView& view) {
  if (!view.answered) return "its file system doesn't answer";
  if (!view.folder_error.empty()) return "nothing can be created in its folder: " + view.folder_error;
  if (!view.file_error.empty()) return "it exists and can't be written: " + view.file_error;
  if (!view.lock_error.empty()) return "its file system refuses locks: " + view.lock_error;
  return "";
}

// The members outside the largest set that use one and the same file; all of them where no set is largest.
Positions unsharing_members(const ClusterFacts& facts, const Positions& usable) {
  const auto& [roster, views] = std::tie(facts.roster, facts.exam.file_views);
  const auto base_name = [&](Position i) {
    const auto& path = roster[i].launch.store_file;
    return path.substr(path.rfind('/') + 1);
  };
  std::vector<Positions> sets;
  for (const auto i : usable) {
    auto* set = first_where(sets, [&](const Positions& known) {
      const auto other = known.front();
      return base_name(i) == base_name(other) && !contains(views[i].unseen, roster[other].id) &&
             !contains(views[other].unseen, roster[i].id);
    });
    (set != nullptr ? *set : sets.emplace_back()).push_back(i);
  }
  if (sets.size() <= 1) return {};
  std::ranges::stable_sort(sets, std::greater{}, &Positions::size);
  Positions found = sets[0].size() == sets[1].size() ? sets[0] : Positions{};
  for (std::size_t n = 1; n < sets.size(); ++n) append(found, sets[n]);
  return found;
}

}  // namespace

Findings file_store_findings(const ClusterFacts& facts) {
  const auto& [roster, views] = std::tie(facts.roster, facts.exam.file_views);
  if (views.empty()) return {};
  Findings findings;
  const auto add = [&](Code code, const Positions& members, std::string_view complaint, const auto& evidence_for) {
    if (members.empty()) return;
    const auto& path = roster[members.front()].launch.store_file;
    Finding finding{.code = code, .nodes = names_at(roster, members), .fix = {.text = std::string(use_another_store)}};
    finding.summary = fmt::format("The store file {} {}", shown(path), complaint);
    for (const auto i : members) add_unique(finding.evidence, fmt::format("{}: {}", roster[i].node, evidence_for(i)));
    if (code == Code::file_store_stale) {
      finding.fix = {.text = "Use a new file name for each job. Or, if no running job uses this one, remove it:",
                     .commands = {"rm -- " + shell_word(path)}};
    }
    findings.push_back(std::move(finding));
  };
  const auto where = [&](const auto& holds) {
    return positions_where(roster, [&](Position i) { return holds(views[i]); });
  };

  add(Code::file_store_not_shared, where([](const FileView& view) { return !trouble_with(view).empty(); }),
      "can't be used", [&](Position i) { return trouble_with(views[i]); });
  add(Code::file_store_not_shared,
      unsharing_members(facts, where([](const FileView& view) { return trouble_with(view).empty(); })),
      "is not the same file on every node", [&](Position i) {
        return fmt::format("doesn't see what {} wrote beside {}{}", count_of(views[i].unseen.size(), "other doctor"),
                           shown(roster[i].launch.store_file),
                           views[i].file_system.empty() ? "" : ", which is on a local " + views[i].file_system);
      });
  if (findings.empty()) {
    add(Code::file_store_not_shared, where([](const FileView& view) { return !view.unlocked.empty(); }),
        "is shared, but its locks are not, so ranks can overwrite each other", [&](Position i) {
          return fmt::format("could lock files that {} had locked", count_of(views[i].unlocked.size(), "other doctor"));
        });
  }
  // torchrun's own file rendezvous is made to be reused.
  const auto is_stale = [&](Position i) { return views[i].file_size > 0 && !roster[i].launch.is_torchrun(); };
  add(Code::file_store_stale, positions_where(roster, is_stale), "already holds another job's keys", [&](Position i) {
    return fmt::format("{}, last written {} ago", count_of(views[i].file_size, "byte"),
                       duration_text(views[i].file_age));
  });
  return findings;
}

}  // namespace ddpdoctor
