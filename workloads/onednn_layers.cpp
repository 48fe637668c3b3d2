#include <algorithm>
#include <string_view>

#include "workloads/floats.h"
#include "workloads/layer.h"
#include "workloads/onednn_call.h"

namespace ddpdoctor {
namespace {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
using dnnl::prop_kind;

Desc floats(const Dims& dims, Tag tag) { return {dims, dnnl::memory::data_type::f32, tag}; }

// All that the layers of one network share.
struct Shared {
  CallContext context;
  int batch_size = 0;
  Tag layout = Tag::nhwc;

  Desc tensor(const ImageShape& shape, Tag tag) const {
    return floats({batch_size, shape.channels, shape.height, shape.width}, tag);
  }
  Desc input_of(const LayerPlan& plan) const { return tensor(plan.in, plan.input == 0 ? Tag::nhwc : layout); }
  Desc output_of(const LayerPlan& plan) const { return tensor(plan.out, layout); }

  // oneDNN 2 takes an operation's arguments in a descriptor of their own, and 3 takes them directly.
  template <class Primitive, class... Arguments>
  typename Primitive::primitive_desc describe(const Arguments&... arguments) const {
#if DNNL_VERSION_MAJOR < 3
    return {typename Primitive::desc(arguments...), context.engine()};
#else
    return {context.engine(), arguments...};
#endif
  }

  template <class Primitive, class Forward, class... Arguments>
  typename Primitive::primitive_desc describe_backward(const Forward& forward, const Arguments&... arguments) const {
#if DNNL_VERSION_MAJOR < 3
    return {typename Primitive::desc(arguments...), context.engine(), forward};
#else
    return {context.engine(), arguments..., forward};
#endif
  }
};

Desc filters_of(const LayerPlan& plan, Tag tag) {
  return floats({plan.out.channels, plan.in.channels, plan.kernel, plan.kernel}, tag);
}

// A convolution's three passes on tensors of one layout.
struct ConvolutionPasses {
  ConvolutionPasses(const Shared& shared, const LayerPlan& plan, Tag tag) {
    const auto direct = dnnl::algorithm::convolution_direct;
    const auto in = shared.tensor(plan.in, tag);
    const auto out = shared.tensor(plan.out, tag);
    const auto filters = filters_of(plan, Tag::any);
    const Dims stride(2, plan.stride);
    const Dims pad(2, plan.kernel / 2);
    forward = shared.describe<dnnl::convolution_forward>(prop_kind::forward_training, direct, in, filters, out, stride,
                                                         pad, pad);
    to_weights = shared.describe_backward<dnnl::convolution_backward_weights>(forward, direct, in, filters, out, stride,
                                                                              pad, pad);
    to_input =
        shared.describe_backward<dnnl::convolution_backward_data>(forward, direct, in, filters, out, stride, pad, pad);
  }

  dnnl::convolution_forward::primitive_desc forward;
  dnnl::convolution_backward_weights::primitive_desc to_weights;
  dnnl::convolution_backward_data::primitive_desc to_input;
};

// With a stride of 1, a convolution is also the backward pass of one with mirrored filters. oneDNN's AVX2 code for that
// is a fifth faster than its forward code, which repays the mirroring wherever a filter meets many pixels.
bool runs_faster_mirrored(const ConvolutionPasses& passes, const LayerPlan& plan, int batch_size) {
  return plan.input != 0 && plan.kernel == 3 && plan.stride == 1 &&
         batch_size * plan.in.height * plan.in.width >= 512 &&
         std::string_view(passes.forward.impl_info_str()) == "jit:avx2" &&
         std::string_view(passes.to_input.impl_info_str()) == "jit:avx2";
}

class Convolution final : public Layer {
 public:
  Convolution(Shared& shared, const LayerPlan& plan, const LayerMemory& memory) : memory_(memory) {
    const ConvolutionPasses own(shared, plan, plan.input == 0 ? Tag::nhwc : shared.layout);
    const ConvolutionPasses plain(shared, plan, Tag::nhwc);
    // On shapes that its generated code lacks, a blocked layout gets reference code, which is a hundred times slower.
    const auto faster = [&](auto pass) {
      return std::string_view((own.*pass).impl_info_str()).starts_with("ref") ? plain.*pass : own.*pass;
    };
    const auto in = shared.input_of(plan);
    const auto out = shared.output_of(plan);
    const auto filters = filters_of(plan, Tag::oihw);
    using Operands = std::vector<Operand>;
    if (runs_faster_mirrored(own, plan, shared.batch_size)) {
      mirrored_.resize(plan.weights());
      const LayerPlan opposite{.in = plan.out, .out = plan.in, .kernel = plan.kernel};
      forward_.emplace(shared.context, ConvolutionPasses(shared, opposite, shared.layout).to_input,
                       Operands{{DNNL_ARG_DIFF_DST, in}, {DNNL_ARG_WEIGHTS, filters_of(opposite, Tag::iohw)}},
                       Operands{{DNNL_ARG_DIFF_SRC, out}});
    } else {
      forward_.emplace(shared.context, faster(&ConvolutionPasses::forward),
                       Operands{{DNNL_ARG_SRC, in}, {DNNL_ARG_WEIGHTS, filters}}, Operands{{DNNL_ARG_DST, out}});
    }
    to_weights_.emplace(shared.context, faster(&ConvolutionPasses::to_weights),
                        Operands{{DNNL_ARG_SRC, in}, {DNNL_ARG_DIFF_DST, out}},
                        Operands{{DNNL_ARG_DIFF_WEIGHTS, filters}});
    if (plan.input == 0) return;
    to_input_.emplace(shared.context, faster(&ConvolutionPasses::to_input),
                      Operands{{DNNL_ARG_DIFF_DST, out}, {DNNL_ARG_WEIGHTS, filters}},
                      Operands{{DNNL_ARG_DIFF_SRC, in}});
  }

  void forward(Pass /*pass*/) override {
    constexpr std::size_t filter = 3 * 3;
    for (std::size_t i = 0; i < mirrored_.size(); i += filter)
      std::reverse_copy(memory_.weights + i, memory_.weights + i + filter, &mirrored_[i]);
    (*forward_)({memory_.input, mirrored_.empty() ? memory_.weights : mirrored_.data(), memory_.output});
  }

  void backward(float* of_output, float* of_input) override {
    (*to_weights_)({memory_.input, of_output, memory_.weight_gradient});
    if (to_input_) (*to_input_)({of_output, memory_.weights, of_input});
  }

 private:
  LayerMemory memory_;
  std::vector<float> mirrored_;
  std::optional<Call> forward_;
  std::optional<Call> to_weights_;
  std::optional<Call> to_input_;
};

// With the rectifier fused in, which then leaves one bit an element for the backward pass.
class BatchNorm final : public Layer {
 public:
  BatchNorm(Shared& shared, const LayerPlan& plan, const LayerMemory& memory)
      : memory_(memory),
        channels_(static_cast<std::size_t>(plan.out.channels)),
        samples_(static_cast<float>(shared.batch_size) * static_cast<float>(plan.out.height * plan.out.width)),
        batch_statistics_(2 * channels_) {
    using Flags = dnnl::normalization_flags;
    using Forward = dnnl::batch_normalization_forward;
    using Backward = dnnl::batch_normalization_backward;
    constexpr float epsilon = 1e-5F;
    const auto flags = Flags::use_scale | Flags::use_shift | (plan.rectifies ? Flags::fuse_norm_relu : Flags::none);
    const auto global = flags | Flags::use_global_stats;
    const auto data = shared.output_of(plan);
#if DNNL_VERSION_MAJOR < 3
    const auto train = shared.describe<Forward>(prop_kind::forward_training, data, epsilon, flags);
    const auto infer = shared.describe<Forward>(prop_kind::forward_inference, data, epsilon, global);
    const auto back = shared.describe_backward<Backward>(train, prop_kind::backward, data, data, epsilon, flags);
#else
    const auto train = shared.describe<Forward>(prop_kind::forward_training, data, data, epsilon, flags);
    const auto infer = shared.describe<Forward>(prop_kind::forward_inference, data, data, epsilon, global);
    const auto back = shared.describe_backward<Backward>(train, prop_kind::backward, data, data, data, epsilon, flags);
#endif
    mask_.resize(train.workspace_desc().get_size());
    const auto each = [&](int role) { return Operand{role, floats({plan.out.channels}, Tag::a)}; };
    const Operand in{DNNL_ARG_SRC, data};
    const Operand out{DNNL_ARG_DST, data};
    const Operand mask{DNNL_ARG_WORKSPACE, train.workspace_desc()};
    const auto [scale, shift] = std::pair(each(DNNL_ARG_SCALE), each(DNNL_ARG_SHIFT));
    const auto [mean, variance] = std::pair(each(DNNL_ARG_MEAN), each(DNNL_ARG_VARIANCE));
    train_.emplace(shared.context, train, std::vector{in, scale, shift}, std::vector{out, mean, variance, mask});
    infer_.emplace(shared.context, infer, std::vector{in, scale, shift, mean, variance}, std::vector{out});
    // oneDNN 2 demands the shift here, and 3 refuses it. Neither reads it.
    const auto idle_shift = DNNL_VERSION_MAJOR < 3 ? shift : each(Operand::no_role);
    back_.emplace(shared.context, back,
                  std::vector{in, scale, idle_shift, mean, variance, mask, Operand{DNNL_ARG_DIFF_DST, data}},
                  std::vector{Operand{DNNL_ARG_DIFF_SRC, data}, each(DNNL_ARG_DIFF_SCALE), each(DNNL_ARG_DIFF_SHIFT)});
  }

  void forward(Pass pass) override {
    const float* shift = memory_.weights + channels_;
    if (pass == Pass::infer) {
      return (*infer_)(
          {memory_.input, memory_.weights, shift, memory_.statistics, memory_.statistics + channels_, memory_.output});
    }
    (*train_)({memory_.input, memory_.weights, shift, memory_.output, batch_statistics_.data(),
               &batch_statistics_[channels_], mask_.data()});
    if (pass == Pass::train) update_running_statistics();
  }

  void backward(float* of_output, float* of_input) override {
    (*back_)({memory_.input, memory_.weights, memory_.weights + channels_, batch_statistics_.data(),
              &batch_statistics_[channels_], mask_.data(), of_output, of_input, memory_.weight_gradient,
              memory_.weight_gradient + channels_});
  }

 private:
  // As PyTorch does, with the unbiased variance.
  void update_running_statistics() {
    constexpr float momentum = 0.1F;
    for (std::size_t i = 0; i < batch_statistics_.size(); ++i) {
      const float latest = batch_statistics_[i] * (i < channels_ ? 1 : samples_ / (samples_ - 1));
      memory_.statistics[i] += momentum * (latest - memory_.statistics[i]);
    }
  }

  LayerMemory memory_;
  std::size_t channels_;
  float samples_;
  std::vector<float> batch_statistics_;
  std::vector<std::byte> mask_;
  std::optional<Call> train_;
  std::optional<Call> infer_;
  std::optional<Call> back_;
};

class Join final : public Layer {
 public:
  Join(const Shared& shared, const LayerPlan& plan, const LayerMemory& memory)
      : sums_(memory.output, plan.out.size() * static_cast<std::size_t>(shared.batch_size)),
        shortcut_(memory.shortcut) {}

  void forward(Pass /*pass*/) override { add_and_rectify(sums_, shortcut_); }
  void backward(float* of_output, float* /*of_input*/) override {
    keep_where_positive({of_output, sums_.size()}, sums_.data());
  }

 private:
  std::span<float> sums_;
  const float* shortcut_;
};

class Pool final : public Layer {
 public:
  Pool(Shared& shared, const LayerPlan& plan, const LayerMemory& memory) : memory_(memory) {
    const bool is_max = plan.kind == LayerKind::max_pool;
    const auto how = is_max ? dnnl::algorithm::pooling_max : dnnl::algorithm::pooling_avg_exclude_padding;
    const auto in = shared.input_of(plan);
    const auto out = shared.output_of(plan);
    const Dims kernel = is_max ? Dims(2, plan.kernel) : Dims{plan.in.height, plan.in.width};
    const Dims stride(2, plan.stride);
    const Dims pad(2, plan.kernel / 2);
    const Dims undilated(2, 0);
#if DNNL_VERSION_MAJOR < 3
    using Forward = dnnl::pooling_v2_forward;
    using Backward = dnnl::pooling_v2_backward;
#else
    using Forward = dnnl::pooling_forward;
    using Backward = dnnl::pooling_backward;
#endif
    const auto forward =
        shared.describe<Forward>(prop_kind::forward_training, how, in, out, stride, kernel, undilated, pad, pad);
    const auto back = shared.describe_backward<Backward>(forward, how, in, out, stride, kernel, undilated, pad, pad);
    const Operand winners{DNNL_ARG_WORKSPACE, forward.workspace_desc()};
    winners_.resize(winners.kept.get_size());
    forward_.emplace(shared.context, forward, std::vector{Operand{DNNL_ARG_SRC, in}},
                     std::vector{Operand{DNNL_ARG_DST, out}, winners});
    back_.emplace(shared.context, back, std::vector{Operand{DNNL_ARG_DIFF_DST, out}, winners},
                  std::vector{Operand{DNNL_ARG_DIFF_SRC, in}});
  }

  void forward(Pass /*pass*/) override { (*forward_)({memory_.input, memory_.output, winners_.data()}); }
  void backward(float* of_output, float* of_input) override { (*back_)({of_output, winners_.data(), of_input}); }

 private:
  LayerMemory memory_;
  std::vector<std::byte> winners_;
  std::optional<Call> forward_;
  std::optional<Call> back_;
};

// Its input is one pixel, whose channels fill whole blocks, so every layout of it is the plain one.
class Linear final : public Layer {
 public:
  Linear(Shared& shared, const LayerPlan& plan, const LayerMemory& memory)
      : memory_(memory), first_bias_(plan.weights() - plan.out.size()) {
    const auto in = floats({shared.batch_size, plan.in.channels}, Tag::nc);
    const auto out = floats({shared.batch_size, plan.out.channels}, Tag::nc);
    const auto matrix = floats({plan.out.channels, plan.in.channels}, Tag::oi);
    const auto bias = floats({plan.out.channels}, Tag::a);
    const auto forward =
        shared.describe<dnnl::inner_product_forward>(prop_kind::forward_training, in, matrix, bias, out);
    using Operands = std::vector<Operand>;
    forward_.emplace(shared.context, forward,
                     Operands{{DNNL_ARG_SRC, in}, {DNNL_ARG_WEIGHTS, matrix}, {DNNL_ARG_BIAS, bias}},
                     Operands{{DNNL_ARG_DST, out}});
    to_weights_.emplace(shared.context,
                        shared.describe_backward<dnnl::inner_product_backward_weights>(forward, in, matrix, bias, out),
                        Operands{{DNNL_ARG_SRC, in}, {DNNL_ARG_DIFF_DST, out}},
                        Operands{{DNNL_ARG_DIFF_WEIGHTS, matrix}, {DNNL_ARG_DIFF_BIAS, bias}});
    to_input_.emplace(
        shared.context, shared.describe_backward<dnnl::inner_product_backward_data>(forward, in, matrix, out),
        Operands{{DNNL_ARG_DIFF_DST, out}, {DNNL_ARG_WEIGHTS, matrix}}, Operands{{DNNL_ARG_DIFF_SRC, in}});
  }

  void forward(Pass /*pass*/) override {
    (*forward_)({memory_.input, memory_.weights, memory_.weights + first_bias_, memory_.output});
  }

  void backward(float* of_output, float* of_input) override {
    (*to_weights_)({memory_.input, of_output, memory_.weight_gradient, memory_.weight_gradient + first_bias_});
    (*to_input_)({of_output, memory_.weights, of_input});
  }

 private:
  LayerMemory memory_;
  std::size_t first_bias_;
  std::optional<Call> forward_;
  std::optional<Call> to_weights_;
  std::optional<Call> to_input_;
};

class OneDnnLayers final : public LayerMaker {
 public:
  // Tensors stay in the layout that oneDNN likes for a typical convolution on this CPU.
  explicit OneDnnLayers(int batch_size) : shared_{.batch_size = batch_size} {
    const ImageShape typical{64, 8, 8};
    const auto liked = ConvolutionPasses(shared_, {.in = typical, .out = typical, .kernel = 3}, Tag::any).forward;
    for (const auto tag : {Tag::nChw8c, Tag::nChw16c}) {
      if (liked.dst_desc() == shared_.tensor(typical, tag)) shared_.layout = tag;
    }
  }

  std::unique_ptr<Layer> make(const LayerPlan& plan, const LayerMemory& memory) override {
    switch (plan.kind) {
      case LayerKind::convolution:
        return std::make_unique<Convolution>(shared_, plan, memory);
      case LayerKind::batch_norm:
        return std::make_unique<BatchNorm>(shared_, plan, memory);
      case LayerKind::join:
        return std::make_unique<Join>(shared_, plan, memory);
      case LayerKind::linear:
        return std::make_unique<Linear>(shared_, plan, memory);
      case LayerKind::max_pool:
      case LayerKind::mean_pool:
        break;
    }
    return std::make_unique<Pool>(shared_, plan, memory);
  }

 private:
  Shared shared_;
};

}  // namespace

std::unique_ptr<LayerMaker> onednn_layers(int batch_size) { return std::make_unique<OneDnnLayers>(batch_size); }

}  // namespace ddpdoctor
