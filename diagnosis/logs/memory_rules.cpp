// Why a GPU ran out of memory, from the figures in PyTorch's message.
#include <re2/re2.h>

#include <fmt/format.h>

#include "diagnosis/logs/records.h"
#include "diagnosis/logs/rules.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// Several processes of a context's size or more beside it, or a rank other than the first of its node.
bool is_on_anothers_gpu(const Sighting& line, const OutOfMemoryRecord& memory) {
  const auto& speaker = line.speaker;
  constexpr int most_gpus = 8;  // below that, a rank is the first of its node only where nodes are small
  const bool is_later_rank = speaker.local_rank ? speaker.local_rank > 0 : speaker.rank.value_or(0) % most_gpus > 0;
  return memory.gpu == 0 && (is_later_rank || memory.listed.size() >= 3);
}

// A checkpoint's tensors come on top of the model's, whatever the batch.
std::optional<Advice> advice_for_checkpoint(const Sighting& line) {
  static const RE2 saving(R"(Failed to clone|\bstate_dict\(|_state_dict_utils|save_(?:checkpoint|model|pretrained))",
                          RE2::Latin1);
  static const RE2 loading(R"(torch\.load|serialization\.py|load_(?:checkpoint|state_dict))", RE2::Latin1);
  auto place = line.text;
  for (const auto& frame : line.stack ? *line.stack : Stack{})
    place += fmt::format("\n{} {} {}", frame.file, frame.function, frame.source);
  if (RE2::PartialMatch(place, loading))
    return "It was loading a checkpoint: load it with map_location=\"cpu\", and free it once the model and the "
           "optimizer have taken it.";
  if (!RE2::PartialMatch(place, saving)) return std::nullopt;
  return "It was gathering the model to save it. With FSDP, use FullStateDictConfig(offload_to_cpu=True, "
         "rank0_only=True), or save sharded checkpoints.";
}

}  // namespace

void weigh_out_of_memory(const JobLog& job, Case& found) {
  const auto& line = *found.lines.front();
  const OutOfMemoryRecord memory(line);
  if (!memory.asked) return;
  auto& finding = found.finding;
  const auto gpu = memory.gpu ? fmt::format("GPU {}", *memory.gpu) : "A GPU";
  const auto asked = bytes_text(*memory.asked);
  constexpr Bytes more_than_any_gpu = Bytes{512} << 30U;
  if (*memory.asked > memory.total.value_or(more_than_any_gpu)) {
    finding.summary = fmt::format("One tensor of {} was asked for, which is more than the whole GPU has", asked);
    finding.fix = {.text = *memory.asked > more_than_any_gpu
                               ? "No setting makes that fit: its size is wrong. Look at the shapes in the traceback's "
                                 "last call. If that is an all_gather_object or a similar call, the ranks called "
                                 "different collectives, and this rank read unrelated data as a length."
                               : "Look at the shapes in the traceback's last call. Attention and logits grow with the "
                                 "sequence: cut its length, "
                                 "and use flash attention or a chunked loss. More GPUs won't help."};
    return;
  }
  const auto others = memory.held_by_others();
  if (!others || !memory.reserved || !memory.allocated) return;
  const auto total = *memory.total;
  const auto unused = *memory.reserved - std::min(*memory.reserved, *memory.allocated);
  // A context and NCCL's buffers take a GB or two that the older wording doesn't count.
  if (*others > std::max(total / 8, Bytes{3} << 30U) && *others + *memory.free > *memory.asked) {
    const bool is_shared = is_on_anothers_gpu(line, memory) && !job.runs_on("ray");
    finding.summary = fmt::format("{} ran out of memory, because other processes hold {} of its {}", gpu,
                                  bytes_text(*others), bytes_text(total));
    finding.fix = job.advice(
        is_shared ? "They are likely this job's other ranks, all on GPU 0. Call torch.cuda.set_device(LOCAL_RANK) "
                    "first, and load checkpoints with map_location. If `ddpdoctor ps` on that node shows other jobs' "
                    "processes, kill those. A smaller batch won't fix it."
                  : "Run `ddpdoctor ps` on that node to list them. Kill any that are left from earlier jobs, or use "
                    "another GPU.[ {?vllm}If it is vLLM beside the trainer, lower its gpu_memory_utilization.] A "
                    "smaller batch only hides it.");
  } else if (unused > *memory.asked && unused > total / 16) {
    finding.summary = fmt::format(
        "{} ran out of memory through fragmentation: {} are reserved but unused, and no free block is as large as the "
        "{} asked for",
        gpu, bytes_text(unused), asked);
    finding.fix =
        job.advice({"Let PyTorch grow its segments, with expandable_segments. If it still fails, lower the batch size.",
                    "PYTORCH_[{!rocm}CUDA][{?rocm}HIP]_ALLOC_CONF=expandable_segments:True"});
  } else {
    finding.summary = fmt::format("{} is full: this rank's own tensors take {} of its {}, and it asked for {} more",
                                  gpu, bytes_text(*memory.allocated), bytes_text(total), asked);
    finding.fix = job.advice(advice_for_checkpoint(line).value_or(line.rule->fix), {{"figures", ""}});
  }
}

}  // namespace ddpdoctor
