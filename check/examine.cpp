#include "check/examine.h"

#include <algorithm>

#include "check/address_search.h"
#include "check/store_search.h"
#include "facts/limits.h"

namespace ddpdoctor {

std::optional<Examination> examine(Inquiry& inquiry) {
  Examination exam;
  const auto& roster = inquiry.roster();
  const auto profiles = inquiry.ask_all(ProfileRequest{inquiry.patience_left()});
  auto master = StoreSearch::for_master(inquiry);
  std::vector<Pending<FileView>> file_views;
  if (std::ranges::none_of(roster, [](const Member& member) { return member.launch.store_file.empty(); })) {
    file_views = inquiry.ask_all(FileViewRequest{inquiry.patience_left()});
  }
  exam.profiles = inquiry.collect(profiles);
  for (auto& profile : exam.profiles)
    profile.gloo.devices.resize(std::min(profile.gloo.devices.size(), limits::meshes));
  auto published = StoreSearch::for_published_name(inquiry, exam.profiles);
  AddressSearch addresses(inquiry, exam.profiles);

  // Whatever has failed or fallen silent by now gets its alternatives started, so that all silences overlap.
  const auto has_ended = [](const std::optional<StoreSearch>& search) { return !search || search->has_ended(); };
  inquiry.wait_while_busy([&] { return has_ended(master) && has_ended(published) && addresses.has_ended(); }, 300ms);
  if (master) master->hedge();
  if (published) published->hedge();
  addresses.hedge();

  if (master) master->finish(exam.store, exam.store_remedy);
  if (published) published->finish(exam.published, exam.published_remedy);
  exam.file_views = inquiry.collect(file_views);
  addresses.finish(exam);
  if (!inquiry.confirm()) return std::nullopt;
  return exam;
}

std::optional<Survey> examine_after_idle(Inquiry& inquiry, const Examination& exam) {
  const auto& working = exam.addresses && exam.addresses->gloo_passed() ? exam.addresses : exam.address_remedy;
  if (!working || !working->gloo_passed()) return std::nullopt;
  SurveyAttempt attempt(inquiry, working->survey.plan, inquiry.timing().idle);
  auto survey = attempt.result();
  if (!inquiry.confirm()) return std::nullopt;
  return survey;
}

}  // namespace ddpdoctor
