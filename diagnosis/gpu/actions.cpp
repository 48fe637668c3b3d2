#include "diagnosis/gpu/actions.h"

#include <array>

namespace ddpdoctor {
namespace {

constexpr std::string_view of_nvlink_5 = "144|145|146|147|148|149|150";

constexpr auto xid_table = std::to_array<XidKind>({
    {"79", "A GPU has fallen off the bus", Action::reboot},
    {"48|95|140", "A GPU's memory had an error that could not be corrected", Action::reset},
    {"64", "A GPU could not remap its faulty memory", Action::reset},
    {"156", "A GPU has retired a faulty hardware unit", Action::reset},
    {"54", "A GPU's power cable is not attached", Action::reseat},
    {"46|62|110|119|120|143|158", "A GPU or its firmware has stopped", Action::reset},
    {"136|155", "An NVLink has failed", Action::reset},
    {"74", "An NVLink had an error", Action::reset_later, Severity::warning},
    {of_nvlink_5, "An NVLink has failed", Action::reset, Severity::error, true, " Fatal"},
    {of_nvlink_5, "An NVLink had an error", Action::reset_later, Severity::warning, false},
    {"94", "A memory error hit one job, and was contained", Action::restart_job, Severity::warning},
    {"109", "A GPU timed out while it switched between programs", Action::reset_later, Severity::warning},
    {"154", "The driver asks for a recovery action", Action::follow_driver, Severity::warning, false},
    {"63|92", "A GPU is correcting memory errors", Action::reset_later, Severity::info, false},
});

}  // namespace

std::string_view advice_for(Action action) {
  switch (action) {
    case Action::reset_later:
      return "Jobs can continue. Have the GPU reset between jobs (nvidia-smi -r -i BUS_ID), and have it replaced if "
             "this recurs.";
    case Action::restart_job:
      return "Start the job again. The node can stay in use unless `ddpdoctor check` finds a fault there.";
    case Action::reset:
      return "Keep jobs off that node, and have the GPU reset (nvidia-smi -r -i BUS_ID). If this recurs, have the GPU "
             "replaced.";
    case Action::reboot:
      return "Keep jobs off that node, and have it rebooted. If this recurs, have the GPU reseated, and replaced if "
             "that doesn't help.";
    case Action::reseat:
      return "Have the node powered off, and reseat the GPU with its riser and cables. If this recurs, have the GPU "
             "replaced.";
    case Action::replace:
      return "Keep jobs off that node, and return the GPU to its vendor.";
    case Action::follow_driver:
      break;
  }
  return "Have the administrator take the step that nvidia-smi -q names under GPU Recovery Action.";
}

std::span<const XidKind> xid_kinds() { return xid_table; }

const XidKind* kind_of_xid(int number) {
  return first_where(xid_table, [&](const XidKind& kind) {
    return kind.only_with.empty() && contains(split(kind.numbers, '|'), std::to_string(number));
  });
}

}  // namespace ddpdoctor
