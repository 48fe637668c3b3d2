// A report's content, with no markup. Its text may be anybody's: each renderer escapes all of it.
#pragma once

#include <variant>

#include "report/report.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(Tone, plain, good, warn, bad, quiet)

struct Paragraph {
  std::string text;
  Tone tone = Tone::plain;
};

struct Bullets {
  Strings items;
};

// Lines to be copied as they are.
struct Listing {
  Strings lines;
};

struct TableRow {
  Strings cells;
  Tone tone = Tone::plain;
};

struct Table {
  Strings header;
  std::vector<TableRow> rows;
};

struct Axis {
  std::string title;
  std::string (*label)(double value) = nullptr;
  double base = 0;  // of a logarithmic scale; 0 for a linear one from zero
};

struct Plot {
  std::string name;
  std::vector<std::pair<double, double>> points;
};

struct LineChart {
  Axis x;
  Axis y;
  std::vector<Plot> plots;
};

struct PairCell {
  double share = 0;  // of a sound pair's figure; 0 where the test failed
  std::string text;
};

// Senders by receivers. A pair with no cell was not tested.
struct PairMap {
  Strings names;
  std::map<std::pair<std::size_t, std::size_t>, PairCell> cells;
  std::string whole;  // what a share of 1 is; empty where pairs only pass or fail
};

using Block = std::variant<Paragraph, Bullets, Listing, Table, LineChart, PairMap>;

struct Section {
  std::string title;
  std::vector<Block> blocks;
  Tone tone = Tone::plain;  // a finding's has one
};

struct Document {
  std::string title;
  Paragraph verdict;
  std::string origin;             // what was tested, when, and by which release
  std::vector<Section> sections;  // the findings first
};

Document document_of(const Report& report);

// Its parts. Each is empty where the run has no such thing.
std::vector<Section> node_sections(const Report& report);
std::vector<Section> smoke_sections(const Report& report);
std::vector<Section> pair_sections(const RunFacts& facts);
std::vector<Section> workload_sections(const RunFacts& facts, const Diagnosis& diagnosis);

}  // namespace ddpdoctor
