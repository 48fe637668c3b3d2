#pragma once

#include "collectives/communicator.h"
#include "facts/bench/bench.h"

namespace ddpdoctor {

enum class Place : std::uint8_t { out_of_place, in_place };

// One rank's buffers for a step: it fills them, runs the collective on them, and checks what came out.
class Workbench {
 public:
  explicit Workbench(Communicator& group, BufferRegistration registration = BufferRegistration::none)
      : group_(group), registration_(registration) {}

  Communicator& group() { return group_; }

  void set_up(const Step& step, Place placement);
  // With values that differ from the last call's, so that an old result can't pass for a new one.
  void fill();

  void start_together(int copies) {
    group_.start_together(step_, input_->bytes().data() + send_offset_, result_->bytes().data() + receive_offset_,
                          copies);
  }
  void run() {
    start_together(1);
    group_.wait();
  }
  // Meaningful after fill() and one run().
  Wrongs check();

 private:
  std::size_t parts(bool has_parts) const { return has_parts ? static_cast<std::size_t>(group_.size()) : 1; }

  Communicator& group_;
  BufferRegistration registration_;
  Step step_;
  std::unique_ptr<Buffer> input_;
  std::unique_ptr<Buffer> output_;
  Buffer* result_ = nullptr;  // one of those two
  std::size_t send_offset_ = 0;
  std::size_t receive_offset_ = 0;
  std::uint32_t salt_ = 0;
};

}  // namespace ddpdoctor
