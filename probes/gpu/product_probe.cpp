#include "probes/gpu/product_probe.h"

#include "workloads/gpu_load.h"
#include "workloads/matrix_product.h"

namespace ddpdoctor {

ProductProbe::ProductProbe(EventLoop& loop, const ProductPlan& plan, const std::string& nccl_path,
                           std::function<void(Product)> done)
    : ChildTask(
          loop, plan.length + plan.limit + (plan.gpu ? 6s : 1s),
          [&](const auto& report) {
            Product product{.gpu = plan.gpu};
            plan.gpu ? load_gpu(
                           plan, nccl_path, [&] { report(product); }, product)
                     : multiply_on_cpu(plan.length, product);
            report(product);
          },
          [done = std::move(done)](ChildResult<Product> outcome) {
            // Without a word from it, a slow disk under the library can't be told from a fault of the device.
            if (!outcome.trouble.empty()) outcome.value = {.error = outcome.trouble};
            done(std::move(outcome.value));
          }) {}

}  // namespace ddpdoctor
