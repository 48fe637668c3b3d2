
#include "diagnosis/secrets/secrets.h"
#include "report/saved/saved.h"
#include "report/saved/walk.h"

namespace ddpdoctor {
namespace {

template <class T>
void mask_each_text(T& value) {
  walk(value, on<std::string>([](std::string& text) { text = without_secrets(text); }));
}

}  // namespace

void mask_secrets(Report& report) {
  mask_each_text(report);
  // The matrix is not saved, so the walk leaves it out, but it quotes PyTorch.
  for (auto& row : report.diagnosis.support) {
    for (auto& block : row.blocks) mask_each_text(block.support.reason);
  }
}

Findings with_secrets_masked(Findings findings) {
  mask_each_text(findings);
  return findings;
}

}  // namespace ddpdoctor
