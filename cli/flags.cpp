#include "cli/flags.h"

#include <array>

namespace ddpdoctor {
namespace {

constexpr auto group_flags = std::to_array<Flag>({
    {"--master", "HOST[:PORT]", "The address of the node that coordinates; run the same command on every node"},
    {"--init-method,--dist-url", "URL", "How the ranks find each other: env://, tcp://HOST:PORT or file:///PATH"},
    {"--rank", "N", "This process's rank (default: $RANK)"},
    {"--world-size", "N", "The number of ranks (default: $WORLD_SIZE)"},
    {"--backend,--dist-backend", "NAME",
     "The back end to test: auto, gloo, nccl, or a list such as cpu:gloo,cuda:nccl"},
    {"--device", "NAME", "Where the job's tensors are: auto, cpu or cuda"},
    {"--python", "PATH", "The job's Python interpreter, whose PyTorch and NCCL are then tested"},
    {"--nccl-lib", "PATH", "The libnccl.so.2 to test (default: the Python environment's, or else the system's)"},
});

constexpr auto torchrun_flags = std::to_array<Flag>({
    {"--nnodes", "N|MIN:MAX", "The number of nodes; also works with --master"},
    {"--nproc-per-node", "N", "The number of ranks on this node; also works with --master"},
    {"--node-rank", "N", "This node's rank, counted from 0"},
    {"--master-addr", "HOST", "The address of the node that runs rank 0"},
    {"--master-port", "PORT", "The port of the store on that node (default: 29500)"},
    {"--rdzv-backend", "NAME", "The rendezvous back end: static or c10d"},
    {"--rdzv-endpoint", "HOST[:PORT]", "The address of the c10d rendezvous"},
    {"--rdzv-id", "ID", "The rendezvous id, which must be the same on every node"},
    {"--rdzv-conf", "KEY=VALUE,...", "Further rendezvous settings, such as is_host=1"},
    {"--local-addr", "HOST", "The address that this node gives to the other nodes"},
    {"--standalone", "", "Run on one node, with a free port"},
});

constexpr auto ignored_flags = std::to_array<Flag>({
    {"--max-restarts", "N"},
    {"--monitor-interval", "N"},
    {"--start-method", "NAME"},
    {"--event-log-handler", "NAME"},
    {"--role", "NAME"},
    {"--module,-m"},
    {"--no-python"},
    {"--run-path"},
    {"--log-dir", "DIR"},
    {"--redirects,-r", "N"},
    {"--tee,-t", "N"},
    {"--local-ranks-filter", "N"},
    {"--logs-specs", "NAME"},
    {"--duplicate-stdout-filters", "TEXT"},
    {"--duplicate-stderr-filters", "TEXT"},
    {"--numa-binding", "NAME"},
    {"--signals-to-handle", "NAMES"},
    {"--shutdown-timeout", "N"},
    {"--virtual-local-rank"},
});

constexpr auto report_flags = std::to_array<Flag>({
    {"--strict", "", "Exit with status 1 on warnings as well as errors"},
    {"--ignore", "CODE,...", "Show findings with these codes as notes, which don't fail the run", "", true},
    {"--verbose,-v", "", "Show every node, path, line and setting"},
    no_colour_flag,
});

constexpr auto format_flags = std::to_array<Flag>({
    {"--json", "FILE", "Write the whole report as JSON, for scripts and for `ddpdoctor report`", output_file},
    {"--html", "FILE", "Write one HTML page with charts, which works offline", output_file},
    {"--markdown", "FILE", "Write Markdown, to paste into a bug report", output_file},
    {"--junit", "FILE", "Write JUnit XML, for a CI system", output_file},
    {"--prometheus", "FILE", "Write metrics for node_exporter's textfile collector", output_file},
});

constexpr auto doctor_flags = std::to_array<Flag>({
    {"--timeout,-T", "SECONDS", "How long to wait for other nodes, or for a step that has stalled (default: 30)"},
    {"--emit-env", "FILE", "Write the fixes as a script to source on every node", output_file},
    token_flag,
});

constexpr auto reading_flags = std::to_array<Flag>({
    {"--timeout,-T", "SECONDS", "How long to wait for a pipe or file system that doesn't respond (default: 30)"},
});

constexpr auto job_test_flags = std::to_array<Flag>({
    {"--no-rehearsal", "", "Skip the rehearsal, in which the job's real launcher runs a small test script"},
});

constexpr auto ssh_flags = std::to_array<Flag>({
    {"--hosts", "LIST", "Start ddpdoctor on each of these hosts, such as n100,n[101-104]"},
    {"--hostfile", "FILE", "Read the hosts from a file, in the format of Open MPI, DeepSpeed or MPICH", "host file"},
    {"--copy", "", "Copy ddpdoctor to hosts that don't have it, for this run only"},
});

}  // namespace

constexpr FlagGroup job_group{"The job", FlagUse::job, group_flags};
constexpr FlagGroup torchrun_group{"torchrun's flags (its other flags and its PET_ variables are accepted too)",
                                   FlagUse::job, torchrun_flags, true};
constexpr FlagGroup ignored_group{"", FlagUse::ignored, ignored_flags, true};
constexpr FlagGroup doctor_group{"General", FlagUse::doctor, doctor_flags};
constexpr FlagGroup report_group{doctor_group.title, FlagUse::doctor, report_flags};
constexpr FlagGroup formats_group{"Saving the report (give - as FILE for standard output)", FlagUse::doctor,
                                  format_flags};
constexpr FlagGroup reading_group{doctor_group.title, FlagUse::doctor, reading_flags};
constexpr FlagGroup job_test_group{job_group.title, FlagUse::doctor, job_test_flags};
constexpr FlagGroup ssh_group{"Over ssh, from one machine", FlagUse::doctor, ssh_flags};

std::vector<const Flag*> Command::listed_flags() const {
  std::vector<const Flag*> flags;
  for (const auto& group : groups) {
    if (group.title.empty()) continue;
    for (const auto& flag : group.flags) flags.push_back(&flag);
  }
  return flags;
}

}  // namespace ddpdoctor
