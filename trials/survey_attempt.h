#pragma once

#include <deque>

#include "trials/inquiry.h"

namespace ddpdoctor {

// The paths of one address plan, being tested.
class SurveyAttempt {
 public:
  // With `idle`, only the paths that Gloo would dial are tested, before and after that pause.
  SurveyAttempt(Inquiry& inquiry, AddressPlan plan, Duration idle = {}, Backend backend = Backend::gloo);

  const AddressPlan& plan() const { return survey_.plan; }

  bool has_ended();
  bool has_passed();
  // Waits for it to end.
  const Survey& result();

 private:
  Inquiry* inquiry_;
  Duration idle_;
  Survey survey_;
  std::deque<std::pair<Path, Pending<PathResult>>> pending_;
};

}  // namespace ddpdoctor
