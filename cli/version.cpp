
#include <oneapi/dnnl/dnnl.h>

#include <fmt/format.h>
#include <gloo/config.h>

#include "cli/arguments.h"
#include "devices/nccl_library.h"
#include "report/json/json_report.h"

namespace ddpdoctor {

std::string version_text() {
  const auto& dnnl = *::dnnl_version();
  return fmt::format(
      "ddpdoctor {}\n"
      "Gloo {}.{}.{}: tcp, ibverbs\n"
      "NCCL, CUDA and cuBLAS: {}\n"
      "oneDNN {}.{}.{}\n"
      "Report schema {}\n",
      DDPDOCTOR_VERSION, GLOO_VERSION_MAJOR, GLOO_VERSION_MINOR, GLOO_VERSION_PATCH,
      has_nvidia_support() ? "the host's own, loaded at run time" : "left out of this build", dnnl.major, dnnl.minor,
      dnnl.patch, report_schema);
}

}  // namespace ddpdoctor
