// What one failed path says by itself.
#pragma once

#include "diagnosis/catalogue.h"
#include "facts/network/paths.h"

namespace ddpdoctor {

// The cause that this fault alone suggests.
Code cause_of(const Roster& roster, const PathFault& fault);

// "n1 -> n2 (10.0.0.2): no answer".
std::string describe(const Roster& roster, const PathFault& fault);
// "was refused", "got no answer".
std::string_view contact_text(Contact contact);

// The advice for a wrong address, where no particular interface was found to work.
std::string name_an_interface(Backend backend);

// Lower is better: first the paths that lead nowhere, then all faults.
std::pair<std::size_t, std::size_t> badness(const Roster& roster, const Survey& survey);

}  // namespace ddpdoctor
