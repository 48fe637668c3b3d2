#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "facts/torch/support.h"
#include "system/environment.h"
#include "system/process/child.h"

namespace ddpdoctor {

// Runs torch_probe.py in the job's interpreter. It measures each back end on two ranks: on `gpus`, or with none, on CPU
// tensors. `limit` is for the import, and again for each back end. `done` may destroy the probe.
class TorchProbe {
 public:
  TorchProbe(EventLoop& loop, const std::string& python, const std::vector<Backend>& backends,
             const std::vector<int>& gpus, const Changes& changes, Duration limit, std::function<void(TorchView)> done);

 private:
  void finish(const std::string& trouble, bool timed_out);

  std::function<void(TorchView)> done_;
  Timer deadline_;
  std::unique_ptr<Child> child_;
};

}  // namespace ddpdoctor
