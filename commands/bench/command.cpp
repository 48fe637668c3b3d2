#include <unistd.h>

#include <fmt/format.h>

#include "cli/commands.h"
#include "commands/bench/sweep.h"
#include "facts/launch/job.h"
#include "report/formats.h"
#include "report/terminal/bench_table.h"
#include "system/printing.h"
#include "system/usage_error.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

constexpr auto sweep_flags = std::to_array<Flag>({
    {"--minbytes,-b", "SIZE", "The smallest message size in bytes, such as 8 or 1.5M (default: 8)"},
    {"--maxbytes,-e", "SIZE", "The largest message size in bytes (default: 32M)"},
    {"--stepbytes,-i", "SIZE", "Add this to the size for each row (default: 1M if both -b and -e are given)"},
    {"--stepfactor,-f", "N", "Multiply the size by this for each row (default: 4, where -i doesn't apply)"},
    {"--iters,-n", "N", "The number of timed iterations (default: 20)"},
    {"--warmup-iters,-w", "N", "The number of warm-up iterations (default: 1)"},
    {"--agg-iters,-m", "N", "The number of operations in each iteration (default: 1)"},
    {"--run-cycles,-N", "N", "How many times to run the sweep; 0 runs until Ctrl-C or 10,000 rows (default: 1)"},
    {"--check,-c", "N", "The number of operations in each result whose values are checked (default: 1)"},
    {"--op,-o", "NAME", "The reduction: sum, prod, min, max, avg or all (default: sum)"},
    {"--datatype,-d", "NAME", "[u]int8, [u]int32, [u]int64, half, bfloat16, float, double or all (default: float)"},
    {"--root,-r", "N", "The root rank; -1 or all uses each rank in turn (default: 0)"},
    {"--average,-a", "N", "Which time to show: 0 rank 0's, 1 the mean, 2 the minimum, 3 the maximum (default: 1)"},
    {"--blocking,-z", "N",
     "After each operation, 1 adds a barrier and 2 a wait; 3 adds an untimed barrier after each iteration (default: "
     "0)"},
    {"--ngpus,-g", "N", "The number of ranks that each process runs"},
    {"--cudagraph,-G", "N", "With NCCL: capture the iterations in a CUDA graph, and launch it N times (default: 0)"},
    {"--local-register,-R", "N", "With NCCL: 1 registers the buffers, and 2 registers a symmetric window (default: 0)"},
});

constexpr auto bench_flags = std::to_array<Flag>({
    {"--algorithm", "NAME", "Gloo's allreduce algorithm: ring, which PyTorch uses, or bcube (default: ring)"},
    {"--transport", "NAME", "Gloo's transport: tcp, or ibverbs for allreduce only (default: tcp)"},
    {"--min-busbw", "RATE", "Fail if bus bandwidth at the largest size is below this; a bare number is GB/s"},
    {"--gradient-size", "SIZE", "Estimate the allreduce time of a training step with this many bytes of gradients"},
    {"--csv", "FILE", "Write the rows as CSV; - is standard output", output_file},
});

// Each one's `value` is nccl-tests' default, and its `help` says why no other is taken.
constexpr auto fixed_flags = std::to_array<Flag>({
    {"--nthreads,-t", "1", "each rank is a process; use -g instead"},
    {"--parallel-init,-p", "0", "ranks always start in parallel"},
    {"--stream-null,-y", "0", "each rank has a stream of its own"},
    {"--report-cputime,-C", "0", "the time is that of the whole operation"},
    {"--report-timestamps,-S", "0", "rows have no timestamp"},
    {"--cta-policy,-x", "-1", "set NCCL_CTA_POLICY instead"},
    {"--device-implementation,-D", "0", "NCCL's own kernels are measured"},
    {"--device-cta-count,-V", "16", "NCCL's own kernels are measured"},
    {"--memory,-M", "0", "memory use is not reported"},
    {"--unalign,-u", "0", "buffers are aligned"},
    {"--per-iter-timing,-I", "0", "p50 and p99 are always shown"},
    {"--per-iter-skip,-K", "0", "use -w instead"},
});

constexpr auto refused_flags = std::to_array<Flag>({{"--output-file,-J", "FILE", "use --json or --csv"}});

constexpr std::string_view about =
    "Times collectives in Gloo or NCCL over a range of message sizes (a sweep), prints the same table as nccl-tests, "
    "and\n"
    "says where speed is lost. Run it on every node, or from one machine with --hosts.";

constexpr std::string_view examples =
    R"(Collectives: allreduce (the default), broadcast, reduce, allgather, reduce_scatter, alltoall, gather, scatter,
sendrecv, barrier, or all.

Examples:
  ddpdoctor bench
      Measure allreduce on this machine.
  ddpdoctor bench allreduce broadcast -b 8 -e 128M -f 2 --master node1 --nnodes 4
      Measure two collectives from 8 bytes to 128 MiB. Run this on each of four nodes, in any order.
  ddpdoctor bench allreduce -b 64M --min-busbw 1.1 --gradient-size 400M --master node1 --nnodes 4
      Fail below 1.1 GB/s, which suits 10 Gbit/s links, and estimate the allreduce of 100 million float gradients.)";

// 0 without -g.
int ranks_a_process(const Arguments& arguments) {
  return read_count(arguments.flags, "--ngpus", 1, limits::ranks_a_node, 0);
}

void require_defaults(const Arguments& arguments) {
  for (const auto& flag : fixed_flags) {
    const auto value = arguments.value(flag.name());
    if (value && parse_integer(*value) != parse_integer(flag.value)) {
      throw UsageError(fmt::format("nccl-tests' {} ({}) is not supported with any value but {}: {}",
                                   split(flag.names, ',').back(), flag.name(), flag.value, flag.help));
    }
  }
}

void add_sweep(const Sweep& sweep, const Arguments& arguments, SessionOptions& options) {
  auto& launch = options.launch;
  if (const int factor = ranks_a_process(arguments); factor > 0) {
    // Without a count of processes, local_ranks is only the doctor's own guess.
    const bool is_counted = launch.is_torchrun() || arguments.job_flags.contains("--nproc-per-node");
    launch.local_ranks = factor * (is_counted ? launch.local_ranks : 1);
    if (launch.local_ranks > limits::ranks_a_node)
      throw UsageError(fmt::format("-g {} makes more than {} ranks on this node", factor, limits::ranks_a_node));
  }
  const bool is_size_known = launch.count.value && (launch.launcher == Launcher::ranks || launch.count.value == 1);
  require_runnable(sweep, is_size_known ? std::optional(*launch.count.value * launch.local_ranks) : std::nullopt);
  if (contains(backends_named(launch), "nccl") &&
      (sweep.transport != Transport::tcp || sweep.method.algorithm != Algorithm::ring)) {
    throw UsageError("--transport and --algorithm apply only to Gloo; NCCL chooses its own");
  }
  const bool may_use_nccl = demands_nccl(launch) || (leaves_choice(launch) && !options.host.cuda.gpus.empty());
  if (!may_use_nccl && (sweep.method.graph_launches > 0 || sweep.method.registration != BufferRegistration::none))
    throw UsageError("nccl-tests' -G and -R are not supported with Gloo unless they are 0: they need NCCL and a GPU");
  launch.sweep = sweep;
}

class BenchCommand final : public GroupCommand {
 public:
  explicit BenchCommand(const Arguments& arguments)
      : GroupCommand(arguments), sweep_(read_sweep(arguments.operands, arguments.flags)) {
    ranks_a_process(arguments);
    require_defaults(arguments);
  }

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    refuse_nccl_tests_variables(environment);
    auto sweep = sweep_;
    sweep.split = read_split(environment);
    // The mean of several groups would let a slow one pass.
    if (sweep.least_bandwidth && sweep.split.operand != 0 && !arguments().has("--average"))
      sweep.average = Average::max;
    sweep.split.ranks_a_process = std::max(ranks_a_process(arguments()), 1);
    auto options = GroupCommand::options(environment, deadline);
    add_sweep(sweep, arguments(), options);
    return options;
  }

  void lead(const Lead& lead) override {
    examine_devices(lead.inquiry, lead.facts);
    if (!lead.inquiry.is_disturbed() && why_no_sweep(lead.facts).empty()) run_sweep(lead);
  }

  void show_progress(const RunFacts& facts, Presenter& presenter) override {
    if (!facts.bench) return;
    presenter.progress().clear();
    print(presenter.report_fd(), table_.advance(facts));
    presenter.progress().working(table_.progress(facts));
  }

  void save(const Report& report, Presenter& presenter) const override {
    presenter.save("--csv", [&] { return csv_report(report.groups.front().facts); });
  }

  // Standard output is for the table alone.
  void show(const Report& report, const std::string& own_node, Presenter& presenter) override {
    const auto& diagnosis = report.diagnosis;
    const auto style = presenter.style(STDERR_FILENO);
    if (diagnosis.speed) print(presenter.report_fd(), table_.finish(*report.facts(), diagnosis));
    print(STDERR_FILENO, !diagnosis.speed || style.verbose ? terminal_report(report, own_node, style)
                                                           : terminal_findings(diagnosis.findings, own_node, style));
  }

 private:
  Sweep sweep_;
  BenchTable table_;
};

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .help = "How fast are the collectives, and is that good for this network?",
          .about = about,
          .groups = {{"nccl-tests' flags (spelled with - or _)", FlagUse::doctor, sweep_flags},
                     {"The sweep", FlagUse::doctor, bench_flags},
                     {"nccl-tests' flags that are accepted only with the value shown", FlagUse::doctor, fixed_flags},
                     {"", FlagUse::refused, refused_flags},
                     job_group,
                     ssh_group,
                     torchrun_group,
                     doctor_group,
                     report_group,
                     formats_group,
                     ignored_group},
          .examples = examples,
          .operand = {"", "COLLECTIVE", "The collectives to measure; they are listed below"},
          .run_on_group = on_group<BenchCommand>,
          // To nccl-tests 0 means none, but every wait here has a deadline.
          .ignores_zero_timeout = true};
}

}  // namespace ddpdoctor
