#pragma once

#include "trials/survey_attempt.h"

namespace ddpdoctor {

// Tests the addresses that Gloo will take, and where they are faulty or only lucky, other interfaces.
class AddressSearch {
 public:
  AddressSearch(Inquiry& inquiry, const std::vector<Profile>& profiles);

  SurveyAttempt& current() { return current_; }
  bool has_ended() { return current_.has_ended(); }
  // Starts on the other interfaces unless the current ones are known to be sound.
  void hedge();
  void finish(Examination& exam);

 private:
  bool is_sound();
  void try_without_ifname();
  std::optional<AddressTrial> fastest_proven();
  std::optional<AddressTrial> least_faulty();

  Inquiry& inquiry_;
  AddressPlan plan_;
  SurveyAttempt current_;
  bool hedged_ = false;
  std::vector<SurveyAttempt> others_;
  AddressPlan without_ifname_;  // empty unless it is among the others
};

}  // namespace ddpdoctor
