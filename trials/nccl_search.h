#pragma once

#include <optional>
#include <vector>

#include "trials/survey_attempt.h"

namespace ddpdoctor {

// Tests the addresses that NCCL will take, and where they are faulty or only lucky, other interfaces.
class NcclSearch {
 public:
  // `gloo` is Gloo's attempt, if there is one. It serves for both where they chose alike, and must outlive the search.
  NcclSearch(Inquiry& inquiry, const std::vector<NcclView>& views, SurveyAttempt* gloo);

  bool has_ended() { return current_->has_ended(); }
  // Starts on the other interfaces unless the current ones are known to be sound.
  void hedge();
  void finish(Examination& exam);

 private:
  bool is_sound();
  std::optional<NcclRemedy> remedy_for(const AddressPlan& plan);

  Inquiry& inquiry_;
  const std::vector<NcclView>& views_;
  AddressPlan plan_;
  std::optional<SurveyAttempt> own_;
  SurveyAttempt* current_;
  bool hedged_ = false;
  std::vector<SurveyAttempt> others_;
};

}  // namespace ddpdoctor
