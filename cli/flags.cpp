#include "cli/flags.h"

#include <array>

namespace ddpdoctor {
namespace {

constexpr auto group_flags = std::to_array<Flag>({
    {"--master", "HOST[:PORT]", "Run on each node: the node at this address coordinates"},
    {"--init-method,--dist-url", "URL", "env://, tcp://HOST:PORT or file:///PATH"},
    {"--rank", "N", "This process's rank (or RANK)"},
    {"--world-size", "N", "The number of ranks (or WORLD_SIZE)"},
    {"--backend,--dist-backend", "NAME", "auto, gloo, nccl, or a list such as cpu:gloo,cuda:nccl"},
    {"--device", "NAME", "auto, cpu or cuda"},
    {"--python", "PATH", "The job's interpreter: its PyTorch and NCCL are tested"},
    {"--nccl-lib", "PATH", "The libnccl.so.2 to test (the environment's, or the system's)"},
});

constexpr auto torchrun_flags = std::to_array<Flag>({
    {"--nnodes", "N|MIN:MAX", "The number of nodes; also with --master"},
    {"--nproc-per-node", "N", "Ranks on this node; also with --master"},
    {"--node-rank", "N", "This node's number, from 0"},
    {"--master-addr", "HOST", "The node with rank 0"},
    {"--master-port", "PORT", "Its store's port (29500)"},
    {"--rdzv-backend", "NAME", "static or c10d"},
    {"--rdzv-endpoint", "HOST[:PORT]", "Where c10d meets"},
    {"--rdzv-id", "ID", "The job's id"},
    {"--rdzv-conf", "KEY=VALUE,...", "For example is_host=1"},
    {"--local-addr", "HOST", "The name that this node publishes"},
    {"--standalone", "", "One node, on a free port"},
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
    {"--strict", "", "Exit 1 on a warning too"},
    {"--verbose,-v", "", "Show every node, path, line and setting"},
    {"--no-color", "", "Plain text (or NO_COLOR)"},
});

constexpr auto format_flags = std::to_array<Flag>({
    {"--json", "FILE", "All of it, for scripts and for `ddpdoctor report`"},
    {"--html", "FILE", "One page with charts, which works offline"},
    {"--markdown", "FILE", "For a bug report"},
    {"--junit", "FILE", "JUnit XML, for a CI system"},
    {"--prometheus", "FILE", "For node_exporter's textfile collector"},
});

constexpr auto saved_flags = std::to_array<Flag>({
    {"--compare", "", "Of two reports, OLD NEW: changed settings, new findings and regressions"},
    {"--redact", "", "Replace host names, users, paths and addresses"},
});

constexpr auto doctor_flags = std::to_array<Flag>({
    {"--timeout,-T", "SECONDS", "The longest wait for absent peers or one stalled step (30)"},
    {"--emit-env", "FILE", "Write the fixes as a script to source on every node"},
    {"--token", "TEXT", "Admit only doctors that have it (or DDPDOCTOR_TOKEN)"},
});

constexpr auto reading_flags = std::to_array<Flag>({
    {"--timeout,-T", "SECONDS", "The longest wait for a silent pipe or file system (30)"},
});

constexpr auto ps_flags = std::to_array<Flag>({
    {"--interval", "SECONDS", "How long the ranks are watched (1)"},
});

constexpr auto ssh_flags = std::to_array<Flag>({
    {"--hosts", "LIST", "Start a doctor on each of these, such as n100,n[101-104]"},
    {"--hostfile", "FILE", "The same from a file, as for Open MPI, DeepSpeed or MPICH"},
    {"--copy", "", "Where a host lacks the doctor, copy it there for the run"},
});

constexpr auto smoke_flags = std::to_array<Flag>({
    {"--budget", "SECONDS", "Fit the work to this time (60)"},
    {"--only", "STAGES", "Some of check,links,compute,collective,train"},
    {"--skip", "STAGES", "All but these"},
    {"--baseline", "FILE", "Judge against the --json report of a sound run"},
    {"--good-hosts", "FILE", "Write the good nodes, one a line; - is standard output"},
});

constexpr auto check_flags = std::to_array<Flag>({
    {"--idle", "SECONDS", "Test connections again after this pause"},
    {"--train", "", "Then do what `ddpdoctor train` does by default"},
});

constexpr auto training_flags = std::to_array<Flag>({
    {"--model", "NAME", "resnet8, resnet20, resnet18 or resnet50 (resnet8)"},
    {"--engine", "NAME", "native, torch or both (torch where every node has a GPU and a CUDA PyTorch)"},
    {"--data", "DIR", "MNIST's, Fashion-MNIST's or CIFAR-10's files (generated images)"},
    {"--steps", "N", "Stop after this many steps (200)"},
    {"--epochs", "N", "Stop after this many passes over the data"},
    {"--batch-size", "N", "Images for each rank and step (32)"},
    {"--lr,--learning-rate", "RATE", "The learning rate at its peak (0.1, or less for a global batch under 128)"},
    {"--seed", "N", "For the weights, the order and the generated images (0)"},
    {"--threads", "N", "For each rank (its share of the CPUs, up to 8)"},
});

constexpr auto sweep_flags = std::to_array<Flag>({
    {"--minbytes,-b", "SIZE", "The smallest size, such as 8 or 1.5M (8)"},
    {"--maxbytes,-e", "SIZE", "The largest size (32M)"},
    {"--stepbytes,-i", "SIZE", "Add this each row (1M, if both -b and -e are given)"},
    {"--stepfactor,-f", "N", "Multiply by this each row (otherwise 4)"},
    {"--iters,-n", "N", "Timed iterations (20)"},
    {"--warmup-iters,-w", "N", "Untimed iterations (1)"},
    {"--agg-iters,-m", "N", "Operations in an iteration (1)"},
    {"--run-cycles,-N", "N", "Repeats of the sweep; 0 is until Ctrl-C or 10,000 rows (1)"},
    {"--check,-c", "N", "Checked operations for each result (1)"},
    {"--op,-o", "NAME", "sum, prod, min, max, avg or all (sum)"},
    {"--datatype,-d", "NAME", "[u]int8, [u]int32, [u]int64, half, bfloat16, float, double or all (float)"},
    {"--root,-r", "N", "The root's rank; -1 or all for each (0)"},
    {"--average,-a", "N", "The time shown: 0 rank 0's, 1 mean, 2 least, 3 greatest (1)"},
    {"--blocking,-z", "N",
     "1: a barrier after each operation; 2: a wait; 3: an untimed barrier after each iteration (0)"},
    {"--ngpus,-g", "N", "Ranks for each process"},
});

constexpr auto bench_flags = std::to_array<Flag>({
    {"--algorithm", "NAME", "Gloo's allreduce: ring, as in PyTorch, or bcube (ring)"},
    {"--transport", "NAME", "Gloo's: tcp, or for allreduce, ibverbs (tcp)"},
    {"--min-busbw", "GB/S", "Exit 1 if the bus bandwidth at the largest size is lower"},
    {"--gradient-size", "SIZE", "Estimate one training step's allreduce"},
    {"--csv", "FILE", "Write the rows as CSV; - is standard output"},
});

constexpr auto refused_flags = std::to_array<Flag>({
    {"--nthreads,-t", "N", "each rank is a process; use -g"},
    {"--parallel-init,-p", "N", "ranks always start in parallel"},
    {"--stream-null,-y", "N"},
    {"--cudagraph,-G", "N"},
    {"--report-cputime,-C", "N"},
    {"--report-timestamps,-S", "N"},
    {"--output-file,-J", "FILE", "use --json or --csv"},
    {"--local-register,-R", "N"},
    {"--cta-policy,-x", "N"},
    {"--device-implementation,-D", "N"},
    {"--device-cta-count,-V", "N"},
    {"--memory,-M", "N"},
    {"--unalign,-u", "N"},
    {"--per-iter-timing,-I", "N", "p50 and p99 are always shown"},
    {"--per-iter-skip,-K", "N", "use -w"},
});

constexpr std::string_view check_examples = R"(Examples:
  ddpdoctor check
      This machine alone.
  ddpdoctor check --master node1 --nnodes 4
      On each of four nodes, in any order.
  ddpdoctor check --hosts 'node[1-4]'
      The same over ssh. Under srun or mpirun it needs no flags.
  ddpdoctor check --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1 train.py
      Where torchrun stood, with the same flags (- or _). The script is not run.
  RANK=1 WORLD_SIZE=4 MASTER_ADDR=node1 MASTER_PORT=29500 ddpdoctor check
      As one rank of a job without a launcher.)";

constexpr std::string_view bench_examples =
    R"(Collectives: allreduce (the default), broadcast, reduce, allgather, reduce_scatter, alltoall, gather, scatter,
sendrecv, barrier, or all.

Examples:
  ddpdoctor bench
      Allreduce on this machine.
  ddpdoctor bench allreduce broadcast -b 8 -e 128M -f 2 --master node1 --nnodes 4
      On each of four nodes, in any order.
  ddpdoctor bench allreduce -b 64M --min-busbw 1.1 --gradient-size 400M --master node1 --nnodes 4
      A gate for 10 Gbit/s links, and the cost of a step for 100 million float parameters.)";

constexpr std::string_view train_examples = R"(Examples:
  ddpdoctor train
      A few seconds on this machine.
  ddpdoctor train --engine both --python $(which python) --master node1 --nnodes 4
      On each of four nodes: is it the cluster, or the PyTorch install?
  ddpdoctor train --model resnet20 --data /usr/share/datasets/fashion-mnist --epochs 1 --batch-size 64
      Real data, from Debian's dataset-fashion-mnist.)";

constexpr std::string_view smoke_examples = R"(Examples:
  ddpdoctor smoke --hosts 'n[100-107]' --copy --good-hosts good.txt
      From any machine that can ssh to them.
  srun --nodes 8 --ntasks-per-node 1 ddpdoctor smoke --json sound.json
      Under Slurm, or likewise under mpirun or torchrun --no-python.
  ddpdoctor smoke --hosts n100,n108 --baseline sound.json
      One new node beside an old one.)";

constexpr std::string_view explain_examples = R"(Examples:
  ddpdoctor explain slurm-1234.out
  ddpdoctor explain logs/
      All ranks' logs say more than one; gzip and torchrun's --log-dir are read as they are.
  dmesg | ddpdoctor explain - node3.log
  ddpdoctor explain loopback-address
      What a finding's code means.)";

constexpr std::string_view ps_examples = R"(Examples:
  ddpdoctor ps
      This node's ranks. With py-spy installed, their Python stacks too.
  ddpdoctor ps --hosts 'node[1-4]'
  srun --overlap --jobid 1234 --ntasks-per-node 1 ddpdoctor ps
      All nodes of the job.)";

constexpr std::string_view report_examples = R"(Examples:
  ddpdoctor report run.json --html run.html
  ddpdoctor report run.json --redact --markdown -
      For a bug report.
  ddpdoctor report node1.json node2.json
      From nodes that could not reach each other: one diagnosis.
  ddpdoctor report --compare monday.json today.json)";

}  // namespace

std::vector<const Flag*> Command::listed_flags() const {
  std::vector<const Flag*> flags;
  for (const auto& group : groups) {
    if (group.title.empty()) continue;
    for (const auto& flag : group.flags) flags.push_back(&flag);
  }
  return flags;
}

const std::vector<Command>& commands() {
  constexpr FlagGroup job{"The job", FlagUse::job, group_flags};
  constexpr FlagGroup torchrun{"As for torchrun (its PET_ variables and other flags are accepted too)", FlagUse::job,
                               torchrun_flags, true};
  constexpr FlagGroup ignored{"", FlagUse::ignored, ignored_flags, true};
  constexpr FlagGroup doctor{"The doctor", FlagUse::doctor, doctor_flags};
  constexpr FlagGroup report{doctor.title, FlagUse::doctor, report_flags};
  constexpr FlagGroup formats{"Saving the report (- is standard output)", FlagUse::doctor, format_flags};
  constexpr FlagGroup reading{doctor.title, FlagUse::doctor, reading_flags};
  constexpr FlagGroup ssh{"Over ssh, from one machine", FlagUse::doctor, ssh_flags};
  static const std::vector<Command> all{
      {"check",
       "Will my job start and communicate on these hosts?",
       {job, ssh, torchrun, doctor, report, {doctor.title, FlagUse::doctor, check_flags}, formats, ignored},
       check_examples},
      {"bench",
       "How fast are the collectives, and is that good for this network?",
       {{"As for nccl-tests (with - or _)", FlagUse::doctor, sweep_flags},
        {"The sweep", FlagUse::doctor, bench_flags},
        {"", FlagUse::refused, refused_flags},
        job,
        ssh,
        torchrun,
        doctor,
        report,
        formats,
        ignored},
       bench_examples,
       {"", "COLLECTIVE", "What to measure; see the examples"}},
      {"train",
       "Does a real DDP model converge here?",
       {{"The run", FlagUse::doctor, training_flags}, job, ssh, torchrun, doctor, report, formats, ignored},
       train_examples},
      {"smoke",
       "Are these nodes fit for a job? Which one should I leave out?",
       {{"The test", FlagUse::doctor, smoke_flags}, ssh, job, torchrun, doctor, report, formats, ignored},
       smoke_examples},
      {"explain",
       "Why did my job fail?",
       {reading, report, formats},
       explain_examples,
       {"", "LOG", "Files, folders, - for standard input, or one finding's code"}},
      {"ps",
       "My job hangs right now: which rank? Is anything left of the last one?",
       {{doctor.title, FlagUse::doctor, ps_flags}, doctor, report, formats, ssh, job, torchrun, ignored},
       ps_examples},
      {"report",
       "Show, merge, compare or redact saved results",
       {{doctor.title, FlagUse::doctor, saved_flags}, reading, report, formats},
       report_examples,
       {"", "REPORT", "Files that --json wrote, or - for standard input"}},
  };
  return all;
}

}  // namespace ddpdoctor
