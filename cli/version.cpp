
#include <oneapi/dnnl/dnnl.h>

#include <fmt/format.h>
#include <gloo/config.h>

#include "cli/arguments.h"
#include "report/json/json_report.h"

namespace ddpdoctor {

std::string version_text() {
  const auto& dnnl = *::dnnl_version();
  return fmt::format(
      "ddpdoctor {}\n"
      "Gloo {}.{}.{}: tcp, ibverbs\n"
      "NCCL, CUDA and cuBLAS: the host's own, loaded at run time\n"
      "oneDNN {}.{}.{}\n"
      "Report schema {}\n",
      DDPDOCTOR_VERSION, GLOO_VERSION_MAJOR, GLOO_VERSION_MINOR, GLOO_VERSION_PATCH, dnnl.major, dnnl.minor, dnnl.patch,
      report_schema);
}

}  // namespace ddpdoctor
