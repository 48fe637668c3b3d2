#pragma once

// How the nodes of a smoke test differ.

#include "facts/run.h"

namespace ddpdoctor {

struct Variant {
  std::string value;
  Strings nodes;
  DDPDOCTOR_FIELDS(value, nodes)
};

struct Difference {
  std::string trait;
  std::vector<Variant> variants;  // the commonest first; a node that doesn't say has none
  std::string_view advice;        // empty where it doesn't matter, or another rule judges it
  DDPDOCTOR_FIELDS(trait, variants)

  // "1500 on n[1-7], 9000 on n8".
  std::string text() const;
};

std::vector<Difference> differences_between_nodes(const RunFacts& facts);

}  // namespace ddpdoctor
