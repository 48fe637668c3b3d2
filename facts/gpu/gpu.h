// What the CUDA driver says of a host's GPUs, and what came of using them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "facts/host/pci.h"
#include "system/units.h"

namespace ddpdoctor {

// The driver's error codes that have a meaning of their own. They are checked against cuda.h where it is included.
namespace cuda_code {
constexpr int out_of_memory = 2;
constexpr int stub_library = 34;
constexpr int device_unavailable = 46;
constexpr int no_device = 100;
constexpr int invalid_device = 101;
constexpr int uncorrectable_ecc = 214;
constexpr int uncorrectable_nvlink = 220;
constexpr int system_not_ready = 802;
constexpr int driver_mismatch = 803;
constexpr int compat_not_supported = 804;
}  // namespace cuda_code

struct Gpu {
  std::string name;
  std::string uuid;
  std::string bus_id;
  Bytes memory = 0;
  bool is_exclusive = false;   // only one process may use it
  bool is_integrated = false;  // its memory is the host's
  bool is_coherent = false;    // as beside Grace: PCIe isn't its way to the host, whose page cache can fill its memory
  DDPDOCTOR_FIELDS(name, uuid, bus_id, memory, is_exclusive, is_integrated, is_coherent)
};

// absent: no libcuda.so.1 can be loaded. ready: it answered, perhaps that there is no GPU. refused: it gave an error or
// crashed. left_out: a 0.1.0 that was built without GPU support, as its reports may say.
DDPDOCTOR_ENUM(Driver, absent, ready, refused, hung, left_out)

// An NVIDIA GPU as the PCI bus lists it, whether or not it works, and whoever may use it.
struct PciCard {
  std::string bus_id;
  std::string model;        // its PCI device id
  std::string module;       // the kernel's driver that has it, or empty
  bool is_display = false;  // as a desktop's is, and a data centre's is not
  PciPlace place;
  DDPDOCTOR_FIELDS(bus_id, model, module, is_display, place)
};

struct GpuView {
  Driver driver = Driver::absent;
  std::string library;
  int version = 0;  // 12040 for CUDA 12.4
  int error_code = 0;
  std::string error;
  int device_files = 0;      // /dev/nvidia0 and its kin
  int pci_cards = 0;         // NVIDIA's
  std::vector<Gpu> gpus;     // by ordinal
  int unmasked = 0;          // GPUs without CUDA_VISIBLE_DEVICES; counted only where that names more than it shows
  std::string working_mask;  // then, a repair of it that the driver read to its end
  std::vector<PciCard> cards;
  int forbidden_files = 0;  // the device files that a cgroup or their mode keeps from this process
  bool is_in_container = false;
  // The bus ids of all GPUs that the driver shows without a mask. None where a mask got all that it names.
  std::optional<std::vector<std::string>> started;
  std::vector<std::string> other_accelerators;  // the kind of each that is open to the job and is not NVIDIA's
  bool is_in_vm = false;                        // whose PCI tree may be made up
  DDPDOCTOR_FIELDS(driver, library, version, error_code, error, device_files, pci_cards, gpus, unmasked, working_mask,
                   cards, forbidden_files, is_in_container, started, other_accelerators, is_in_vm)

  int open_files() const { return std::max(device_files - forbidden_files, 0); }
  // The cards that are there for CUDA: not those given to a virtual machine, nor an odd one that only drives a screen.
  std::vector<PciCard> compute_cards() const;
  // How many GPUs CUDA should show without a mask, given what a cgroup or a container hides.
  int due() const;
  // Whether it shows fewer.
  bool lacks_gpus() const;
  // Null where there is no such ordinal.
  const Gpu* gpu_at(int ordinal) const;
  // A blank one where the bus doesn't list it.
  const PciCard& card_at(int ordinal) const;
};

// no_access: the two GPUs have no direct path, which is no fault.
DDPDOCTOR_ENUM(CopyOutcome, hung, passed, no_access, failed, wrong)

DDPDOCTOR_ENUM(CopyStep, copying, opening, pinning)

struct GpuCopy {
  std::optional<int> from;  // an ordinal; none for the host's memory
  int to = 0;
  CopyOutcome outcome = CopyOutcome::hung;
  Rate rate;
  Bytes free_memory = 0;  // of `to`, with a copy from the host
  int error_code = 0;
  std::string error;
  CopyStep step = CopyStep::copying;  // at which it ended
  bool is_far = false;                // the job has no CPU, and so no memory, on the GPU's own socket
  DDPDOCTOR_FIELDS(from, to, outcome, rate, free_memory, error_code, error, step, is_far)

  bool is_faulty() const { return outcome != CopyOutcome::passed && outcome != CopyOutcome::no_access; }
};

using GpuCopies = std::vector<GpuCopy>;

// "12.4".
std::string cuda_version_text(int version);

// The entries of CUDA_VISIBLE_DEVICES; none where it hides every GPU on purpose.
std::vector<std::string> mask_entries(std::string_view mask);

// What was probably meant, without strays, repeats and indexes from `gpus` on.
std::string repaired_mask(std::string_view mask, int gpus);

}  // namespace ddpdoctor
