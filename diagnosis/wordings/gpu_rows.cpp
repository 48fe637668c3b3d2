// What GPUs and their drivers say.
#include <fmt/format.h>

#include "diagnosis/gpu/actions.h"
#include "diagnosis/wordings/rows.h"

namespace ddpdoctor {
namespace {

// Puts a row for each kind of Xid before the other faults of GPUs.
Rows with_xids(Rows all) {
  using enum Code;
  using enum Role;
  auto place = std::ranges::find(all, gpu_hardware, &LogRule::code);
  for (const auto& kind : xid_kinds()) {
    const auto wording = lasting(fmt::format("NVRM: Xid ({{word}}): {{xid:{}}},{}{}", kind.numbers,
                                             kind.only_with.empty() ? "" : "...", kind.only_with));
    const auto meaning = lasting(fmt::format("{} (Xid {{xid}})", kind.meaning));
    place =
        all.insert(place,
                   {kind.ends_the_job ? cause : warning, gpu_hardware, {wording}, meaning, advice_for(kind.action)}) +
        1;
  }
  return all;
}

}  // namespace

// clang-format off
Rows gpu_rows() {
  using enum Code;
  using enum Role;
  const auto* const for_full_gpu =
    "[{!vllm}Lower the batch size or the sequence length, use activation checkpointing, or shard the model with FSDP or ZeRO.]"
    "[{?vllm}Lower vLLM's gpu_memory_utilization, max_num_seqs or max_model_len, or spread the model over more GPUs.]"
    "[{!figures} Run nvidia-smi to see whether others hold that GPU: if every rank is on GPU 0, call set_device first and load with map_location.]";
  return with_xids({
  {warning, fabric_manager, {"Failed to bind NVLink SHARP (NVLS) Multicast memory...Proceeding without NVLS"},
   "NCCL could not set up NVLS, and went on without it, which is slower",
   "Have the administrator reset the GPUs and restart nvidia-fabricmanager, or reboot the node."},
  {cause, fabric_manager, {"Failed to bind NVLink SHARP (NVLS) Multicast memory"}, "NCCL could not set up NVLS on the NVSwitches",
   {"Have the administrator reset the GPUs and restart nvidia-fabricmanager. NCCL_NVLS_ENABLE=0 is a slower workaround.", "NCCL_NVLS_ENABLE=0"}},
  {cause, fabric_manager, {"Error 802: ", "system not yet initialized", "CUDA_ERROR_SYSTEM_NOT_READY"},
   "The NVSwitch fabric is not ready", "Start nvidia-fabricmanager there, in the same version as the driver."},
  {cause, gpu_driver, {"driver version is insufficient", "NVIDIA driver on your system is too old", "CUDA Driver version found is",
    "PTX was compiled with an unsupported toolchain"},
   "The driver is too old for the job's CUDA", "Install a PyTorch for an older CUDA, or ask the administrator for a newer driver."},
  {cause, gpu_driver, {"unsupported display driver / cuda driver combination", "forward compatibility was attempted",
    "Driver/library version mismatch", "NVRM: API mismatch", "CUDA driver is a stub library"},
   "The driver's library and its kernel module don't belong together",
   "Reboot after a driver upgrade, and take compat and stubs folders out of LD_LIBRARY_PATH."},
  {cause, gpu_hardware, {"uncorrectable {ECC|NVLink} error", "has fallen off the bus", "RmInitAdapter failed",
    "P2P is disabled between NVLINK connected GPUs", "Unable to determine the device handle for GPU",
    "SXid (PCI:{word} {#}, Fatal"},
   "A GPU reports a hardware fault",
   "Keep jobs off that node, and have the administrator reset the GPU and run its diagnostics."},
  {suspect, gpu_hardware, {"Invalid access of peer GPU memory over nvlink or a hardware error"},
   "An access over NVLink failed", "Look in dmesg on every node for lines with Xid.", {peer_died},
   "If there is no Xid, the rank that owned the memory had died."},
  {suspect, gpu_driver, {"Found no NVIDIA driver on your system", "CUDA driver initialization failed", "Failed to open libnvidia-ml.so",
    "CUDA unknown error - this may be due to", "libcuda.so.1: cannot open shared object file"},
   "The job can't use an NVIDIA driver there",
   "Check whether nvidia-smi works there. [{!kubernetes}A container needs --gpus.][{?kubernetes}The pod must ask for nvidia.com/gpu.]"},
  {cause, gpu_assignment, {"Duplicate GPU detected : rank {#} and rank {#}", "Duplicate GPU detected", "Multiple Ranks are using the same GPU"},
   "Two ranks are on one GPU",
   "Call torch.cuda.set_device(LOCAL_RANK) first, and start no more ranks than there are GPUs. Parts of a MIG GPU count as one."
   "[ {?ray}Under Ray, give each worker num_gpus=1.]"},
  {cause, gpu_assignment, {"invalid device ordinal", "device >= 0 && device < num_gpus", "But your machine only has: ["},
   "A rank asked for a GPU that it can't see",
   "Start no more ranks on a node than CUDA_VISIBLE_DEVICES shows there, and choose the GPU by LOCAL_RANK, not RANK."
   "[ {?rocm}ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES hide GPUs too.][ {?ray}A Ray worker sees only its own GPU, as GPU 0.]"
   "[ {!ray}Slurm's --gpus-per-task shows each task only its own, as GPU 0: use --gpus-per-node.]"},
  {suspect, gpu_assignment, {"No {CUDA|HIP} GPUs are available", "only supported with GPUs, no GPUs found", "no CUDA-capable device is detected",
    "busy or unavailable"},
   "A rank has no GPU that it may use",
   "See [{!rocm}CUDA_VISIBLE_DEVICES, nvidia-smi's compute mode][{?rocm}HIP_VISIBLE_DEVICES, the permissions of /dev/kfd] "
   "and what the scheduler granted.[ {?ray}Under Ray, a task has none unless it asks with num_gpus.]"
   " A rank that is started over ssh doesn't get your shell's variables.",
   {gpu_driver}, "If nvidia-smi fails there, it is the driver."},
  {cause, gpu_out_of_memory, {"is less than desired GPU memory utilization"},
   "Other processes hold more of the GPU than vLLM's gpu_memory_utilization leaves for them",
   "End them, if they are left over, or lower --gpu-memory-utilization."},
  {cause, gpu_out_of_memory, {"larger than the available KV cache memory", "larger than the maximum number of tokens that can be stored in KV cache"},
   "Beside the model's weights, the GPU has no room for the KV cache of one request of the greatest length",
   "Lower --max-model-len, raise --gpu-memory-utilization, or spread the model over more GPUs."},
  {cause, gpu_out_of_memory, {"No available memory for the cache blocks", "Not enough memory. Please try to increase --mem-fraction-static"},
   "The model's weights leave no room for a KV cache in the server's share of the GPU",
   "Raise that share (--gpu-memory-utilization, or SGLang's --mem-fraction-static), lower --max-model-len, or spread the model over more GPUs."},
  {cause, gpu_out_of_memory, {"{CUDA|HIP} out of memory"}, "A GPU ran out of memory", for_full_gpu},
  {cause, gpu_out_of_memory, {"{CUDA|HIP} {e|E}rror: out of memory", "CUDA_ERROR_OUT_OF_MEMORY", "'out of memory'", "HSA_STATUS_ERROR_OUT_OF_RESOURCES"},
   "A GPU had no memory left for something other than a tensor, such as a context, a library's buffer or a cache",
   "Run [{!rocm}nvidia-smi][{?rocm}rocm-smi] to see which process holds it. "
   "If every rank is on GPU 0, call set_device first and load with map_location. "
   "Otherwise leave room: [{!vllm}lower the batch size][{?vllm}lower gpu_memory_utilization]."},
  {suspect, gpu_out_of_memory, {"Failed to CUDA {calloc|malloc}", "CUBLAS_STATUS_ALLOC_FAILED"},
   "A library could not get GPU memory", "Run nvidia-smi to see which process holds it, and leave some free for NCCL and cuBLAS."},
  {cause, gpu_peer_access, {"failed to peer with device", "peer access is not supported between these two devices",
    "peer mapping resources exhausted"},
   "Two GPUs can't reach each other's memory",
   {"`nvidia-smi topo -p2p r` shows which pairs can. Ask the administrator to switch off ACS and the IOMMU. "
    "NCCL_P2P_DISABLE=1 can confirm this, and is a slower workaround.[ {?vllm}vLLM also needs --disable-custom-all-reduce.]", "NCCL_P2P_DISABLE=1"}},
  {suspect, gpu_peer_access, {"hipIpc{Get|Open}MemHandle failed"},
   "ROCm can't share a GPU's memory between processes",
   {"ROCm's IPC mode must match the amdgpu driver. Try HSA_ENABLE_IPC_MODE_LEGACY=0, or 1 if it is 0 now, and otherwise have amdgpu-dkms installed.",
    "HSA_ENABLE_IPC_MODE_LEGACY=0"}},
  });
}
// clang-format on

}  // namespace ddpdoctor
