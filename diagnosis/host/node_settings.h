// How each node is set up, in words: what a table of nodes shows, and what two runs are compared by.
#pragma once

#include "facts/run.h"

namespace ddpdoctor {

struct NodeSetting {
  std::string name;
  std::string value;
  bool is_variable = false;  // a node that lacks it has it unset; of any other, the run did not look
};

struct NodeSettings {
  std::string node;
  std::vector<NodeSetting> settings;

  // Empty where it has none.
  std::string value_of(const std::string& name) const;
};

std::vector<NodeSettings> node_settings(const RunFacts& facts);

}  // namespace ddpdoctor
