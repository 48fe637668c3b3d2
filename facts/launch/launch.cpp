#include "facts/launch/launch.h"

#include "facts/nccl/nccl.h"

namespace ddpdoctor {

const Strings& reported_variables() {
  static const Strings names = words(
      join(nccl_variables(), " ") + " " +
      "RANK NODE_RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE MASTER_ADDR MASTER_PORT GLOO_SOCKET_IFNAME "
      "GLOO_DEVICE_TRANSPORT "
      "CUDA_VISIBLE_DEVICES TORCHELASTIC_USE_AGENT_STORE PET_NNODES PET_NPROC_PER_NODE PET_NODE_RANK PET_MASTER_ADDR "
      "PET_MASTER_PORT PET_RDZV_BACKEND PET_RDZV_ENDPOINT PET_RDZV_ID PET_RDZV_CONF PET_LOCAL_ADDR PET_STANDALONE");
  return names;
}

Port side_port(Port job_port) {
  // Far from the neighbouring ports that other jobs take, and downwards, away from the ephemeral range.
  constexpr int distance = 1013;
  constexpr int first_unprivileged = 1024;
  const int below = job_port - distance;
  return static_cast<Port>(below >= first_unprivileged ? below : job_port + (20 * distance));
}

}  // namespace ddpdoctor
