#include "trials/examine.h"

#include <algorithm>
#include <utility>

#include "facts/launch/job.h"
#include "facts/limits.h"
#include "trials/address_search.h"
#include "trials/nccl_search.h"
#include "trials/store_search.h"

namespace ddpdoctor {

namespace {

// The views come while other probes run. With --python they wait for PyTorch, which says where its NCCL is.
class LibraryViews {
 public:
  explicit LibraryViews(Inquiry& inquiry) : inquiry_(inquiry), has_nccl_(uses_nccl(inquiry.roster())) {
    const auto& roster = inquiry.roster();
    const bool has_python =
        std::ranges::any_of(roster, [](const Member& member) { return !member.launch.python.empty(); });
    if (has_python && (has_nccl_ || !roster.front().launch.sweep)) {
      torch_ = inquiry.ask_all(TorchRequest{.limit = inquiry.timing().timeout});
    } else {
      ask_nccl();
    }
  }

  void collect(Examination& exam) {
    if (std::exchange(is_collected_, true)) return;
    exam.torch = inquiry_.collect(torch_);
    if (nccl_.empty()) ask_nccl();
    exam.nccl = inquiry_.collect(nccl_);
  }

 private:
  // A job that doesn't use NCCL waits no longer for it than for a silent connection.
  void ask_nccl() {
    nccl_ =
        inquiry_.ask_all(NcclRequest{.limit = has_nccl_ ? inquiry_.timing().timeout : inquiry_.timing().patience()});
  }

  Inquiry& inquiry_;
  bool has_nccl_;
  bool is_collected_ = false;
  std::vector<Pending<TorchView>> torch_;
  std::vector<Pending<NcclView>> nccl_;
};

// A doctor can join before it has written and locked its peer file, but can't answer before. So whoever misses a peer
// file or a lock looks again, once everyone has answered.
std::vector<FileView> settled_file_views(Inquiry& inquiry, std::vector<Pending<FileView>> looks) {
  const auto first = inquiry.collect(looks);
  for (Position member = 0; member < first.size(); ++member) {
    if (first[member].unseen.empty() && first[member].unlocked.empty()) continue;
    looks[member] = inquiry.ask(member, FileViewRequest{inquiry.patience_left()});
  }
  return inquiry.collect(looks);
}

// Of the address at which each member reached the master.
std::vector<Pending<Lookup>> ask_reverse_lookups(Inquiry& inquiry, const std::optional<StoreTrial>& store) {
  const auto& launch = inquiry.roster()[inquiry.coordinator()].launch;
  if (!store || !launch.is_check() || launch.launcher == Launcher::alone) return {};
  constexpr Duration slow_enough = 2500ms;
  std::vector<Pending<Lookup>> lookups;
  for (Position member = 0; member < store->reaches.size(); ++member) {
    const auto* connection = store->reaches[member].decisive();
    const bool has_arrived = connection != nullptr && connection->was_accepted();
    lookups.push_back(has_arrived ? inquiry.ask(member, ReverseLookupRequest{connection->to.address, slow_enough})
                                  : std::make_shared<std::optional<Lookup>>(Lookup{}));
  }
  return lookups;
}

}  // namespace

std::optional<Examination> examine(Inquiry& inquiry) {
  Examination exam;
  const auto& roster = inquiry.roster();
  const auto profiles = inquiry.ask_all(ProfileRequest{inquiry.patience_left()});
  LibraryViews libraries(inquiry);
  auto master = StoreSearch::for_master(inquiry);
  std::vector<Pending<FileView>> file_views;
  if (std::ranges::none_of(roster, [](const Member& member) { return member.launch.store_file.empty(); })) {
    file_views = inquiry.ask_all(FileViewRequest{inquiry.patience_left()});
  }
  exam.profiles = inquiry.collect(profiles);
  for (auto& profile : exam.profiles)
    profile.gloo.devices.resize(std::min(profile.gloo.devices.size(), limits::meshes));
  auto published = StoreSearch::for_published_name(inquiry, exam.profiles);
  std::optional<AddressSearch> addresses;
  if (tests_gloo(roster)) addresses.emplace(inquiry, exam.profiles);
  std::optional<NcclSearch> nccl;
  if (uses_nccl(roster)) {
    libraries.collect(exam);
    nccl.emplace(inquiry, exam.nccl, addresses ? &addresses->current() : nullptr);
  }

  // Whatever has failed or fallen silent by now gets its alternatives started, so that all silences overlap.
  const auto has_ended = [](auto& search) { return !search || search->has_ended(); };
  inquiry.wait_while_busy(
      [&] { return has_ended(master) && has_ended(published) && has_ended(addresses) && has_ended(nccl); }, 300ms);
  if (master) master->hedge();
  if (published) published->hedge();
  if (addresses) addresses->hedge();
  if (nccl) nccl->hedge();

  if (master) master->finish(exam.store, exam.store_remedy);
  const auto reverse_lookups = ask_reverse_lookups(inquiry, exam.store);
  if (published) published->finish(exam.published, exam.published_remedy);
  exam.file_views = settled_file_views(inquiry, std::move(file_views));
  libraries.collect(exam);
  if (nccl) nccl->finish(exam);
  if (addresses) addresses->finish(exam);
  exam.reverse_lookups = inquiry.collect(reverse_lookups);
  if (!inquiry.confirm()) return std::nullopt;
  return exam;
}

std::optional<Survey> examine_after_idle(Inquiry& inquiry, const Examination& exam) {
  const auto* working = exam.working_addresses();
  if (working == nullptr) return std::nullopt;
  SurveyAttempt attempt(inquiry, working->survey.plan, inquiry.timing().idle);
  auto survey = attempt.result();
  if (!inquiry.confirm()) return std::nullopt;
  return survey;
}

}  // namespace ddpdoctor
