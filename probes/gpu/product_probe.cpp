#include "probes/gpu/product_probe.h"

#include "workloads/matrix_product.h"

namespace ddpdoctor {

ProductProbe::ProductProbe(EventLoop& loop, std::optional<int> gpu, const std::string& nccl_path, Duration length,
                           Duration limit, std::function<void(Product)> done)
    : ChildTask(
          loop, length + limit + 1s,
          [&](const auto& report) {
            Product product{.gpu = gpu};
            gpu ? multiply_on_gpu(length, limit, nccl_path, product) : multiply_on_cpu(length, product);
            report(product);
          },
          [done = std::move(done)](ChildResult<Product> outcome) {
            // Without a word from it, a slow disk under the library can't be told from a fault of the device.
            if (!outcome.trouble.empty()) outcome.value = {.error = outcome.trouble};
            done(std::move(outcome.value));
          }) {}

}  // namespace ddpdoctor
