// The yardstick for `ddpdoctor bench`: Gloo's in-place allreduce in a loop, and nothing else.
// Prints the microseconds that one takes.
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

namespace {

void run(const std::vector<std::string>& words) {
  auto device = gloo::transport::tcp::CreateDevice(words.at(0).c_str());
  gloo::rendezvous::FileStore store(words.at(1));
  const auto context = std::make_shared<gloo::rendezvous::Context>(std::stoi(words.at(2)), std::stoi(words.at(3)));
  context->connectFullMesh(store, device);
  std::vector<float> values(std::stoul(words.at(4)) / sizeof(float));
  const auto allreduce = [&](int times) {
    for (int i = 0; i < times; ++i) {
      gloo::AllreduceOptions options(context);
      options.setOutput(values.data(), values.size());
      options.setReduceFunction(static_cast<void (*)(void*, const void*, const void*, std::size_t)>(gloo::sum<float>));
      gloo::allreduce(options);
    }
  };
  gloo::BarrierOptions barrier(context);
  const int iterations = std::stoi(words.at(5));
  allreduce(iterations);
  gloo::barrier(barrier);
  const auto start = std::chrono::steady_clock::now();
  allreduce(iterations);
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
  gloo::barrier(barrier);
  std::cout << took.count() / iterations << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\nusage: bare_gloo ADDRESS FOLDER RANK RANKS BYTES ITERATIONS\n";
    return 1;
  }
}
