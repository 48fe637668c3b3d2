#pragma once

#include "trials/inquiry.h"

namespace ddpdoctor {

// A StoreTrial under way.
class StoreAttempt {
 public:
  StoreAttempt(Inquiry& inquiry, StoreTrial trial);

  bool has_ended() const { return all_in(reaches_); }
  bool has_passed();
  // Waits for it to end.
  const StoreTrial& result();

 private:
  Inquiry* inquiry_;
  StoreTrial trial_;
  std::vector<Pending<Reach>> reaches_;
};

// Tries a TCP store as the job would, and where that fails, other settings.
class StoreSearch {
 public:
  // Both start the first attempt, and give nothing where the job has no such store or its server is absent.
  static std::optional<StoreSearch> for_master(Inquiry& inquiry);
  static std::optional<StoreSearch> for_published_name(Inquiry& inquiry, const std::vector<Profile>& profiles);

  bool has_ended() const { return first_.has_ended(); }
  // Starts the other attempts unless the first has passed.
  void hedge();
  // Waits, and stores the first attempt and the smallest change that passed.
  void finish(std::optional<StoreTrial>& first, std::optional<StoreTrial>& remedy);

 private:
  using Alternatives = std::function<std::vector<StoreTrial>()>;
  StoreSearch(Inquiry& inquiry, const StoreTrial& first, Alternatives alternatives)
      : inquiry_(&inquiry), first_(inquiry, first), alternatives_(std::move(alternatives)) {}

  Inquiry* inquiry_;
  StoreAttempt first_;
  Alternatives alternatives_;
  std::vector<StoreAttempt> others_;
};

}  // namespace ddpdoctor
