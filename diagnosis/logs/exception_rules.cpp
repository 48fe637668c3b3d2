// A rank's own exception, and what its class, its errno and its innermost frame say.
#include <re2/re2.h>

#include <deque>

#include <fmt/format.h>

#include "diagnosis/logs/rules.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

struct ExceptionKind {
  const char* form;  // of "CLASS: MESSAGE", a line break, and the innermost frame's "FILE in FUNCTION"
  Code code;
  std::string_view meaning;
  Advice fix;
};

// clang-format off
const std::vector<ExceptionKind>& exception_kinds() {
  using enum Code;
  static const std::vector<ExceptionKind> kinds{
    {R"(No space left on device|Disk quota exceeded|Not enough disk space)", storage_fault, "A disk or a quota is full",
     "Free space there, or write elsewhere: see `df`, `df -i` and `quota`. Caches in your home folder and /tmp fill up too; HF_HOME and TMPDIR move them."},
    {R"((?s)(?:Stale file handle|\[Errno (?:2|17|39)\]|file too short|EOFError|JSONDecodeError).*(?:triton|inductor)|(?:triton|inductor).*(?:Stale file handle|file too short))",
     storage_fault, "Ranks on several nodes interfered with each other in a shared cache of compiled kernels",
     {"Keep those caches on each node's own disk, with TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR.", "TRITON_CACHE_DIR=/tmp/$USER/triton TORCHINDUCTOR_CACHE_DIR=/tmp/$USER/inductor"}},
    {R"(Stale file handle)", storage_fault, "A file on a network file system was replaced or removed while this rank had it open",
     {"Let one rank write it, with a barrier before the others read. Keep caches that every rank writes, such as TRITON_CACHE_DIR, on each node's own disk.",
      "TRITON_CACHE_DIR=/tmp/$USER/triton"}},
    {R"(Input/output error|Transport endpoint is not connected|Cannot send after transport endpoint shutdown|Remote I/O error|Read-only file system)",
     storage_fault, "A file system failed, or is read-only",
     "Make sure that it is mounted and writable on that node[{!dmesg}, and read its lines in dmesg there]."},
    {R"((?s)^FileExistsError|Directory not empty|^FileNotFoundError.*(?: -> |shutil\.py in ))", rank_exception,
     "Several ranks seem to have made, moved or removed the same file",
     "Let only rank 0 do that, with a barrier after it. If every rank must do it, catch the error: "
     "a shared file system can raise it even with exist_ok=True."},
    {R"(Error building extension|Unable to JIT load|CUDAMismatchException|CUDA_HOME (?:does not exist|environment variable)|Ninja is required|torch_extensions/.*cannot open shared)",
     extension_build, "An extension could not be built as the job started",
     "The compiler's own error is earlier, in the log of the one rank that compiled. "
     "Each node needs ninja, g++, and an nvcc of PyTorch's CUDA version in CUDA_HOME. Then empty ~/.cache/torch_extensions. "
     "Or build it beforehand[{?deepspeed}, with DS_BUILD_CPU_ADAM=1 or the matching DS_BUILD_ variable set for pip]."},
    {R"((?s)^FileNotFoundError.*: '(?:[\w/.-]*/)?(?:nvcc|gcc|g\+\+|c\+\+|ninja)'|Failed to find C compiler|InvalidCxxCompiler|CppCompileError|\n.*(?:cpp_extension\.py|op_builder/|triton/runtime/build\.py|flashinfer/jit/)|^\S*CalledProcessError.*(?:gcc|nvcc|ninja))",
     extension_build, "Code that is compiled as the job runs could not be built",
     "The compiler's own error is earlier in the log. Each node needs gcc, g++, ninja, Python's headers, and for CUDA code "
     "an nvcc of PyTorch's version in CUDA_HOME."},
    {R"(^FileNotFoundError)", rank_exception, "",
     "Make sure that the path is there on that node, from the job's working folder. "
     "If the job makes that file itself, it must be on a file system that all nodes share, with a barrier before it is read."},
    {R"(^PermissionError)", rank_exception, "",
     "See who owns that path on that node. A cache in /tmp may be another user's, and a container may run as another user."},
    {R"((?s)can't start new thread|^BlockingIOError.*\n.*(?:fork|subprocess))", rank_exception, "The job has reached its limit on processes or threads",
     "Use fewer workers and threads, or raise the limit: `ulimit -u`, and a container's pids limit."},
    {R"(^(?:Import|OS|Runtime)Error.*(?:undefined symbol|GLIBCXX_|GLIBC_\d|operator \S+ does not exist))", package_mismatch,
     "A compiled package was built for a different version of PyTorch, CUDA or the C library than the one installed",
     "Install its build for this exact PyTorch version, or build it again with --no-build-isolation. "
     "Take other CUDA and cuDNN copies out of LD_LIBRARY_PATH."},
    {R"(^(?:Import|OS)Error.*cannot open shared object file)", package_mismatch, "A library that a package needs is not on that node",
     "Install the package's build for this CUDA version, or put the library's folder in the ranks' LD_LIBRARY_PATH."},
    {R"(^ModuleNotFoundError)", package_mismatch, "That node's Python lacks the package",
     "Install it in the Python that the ranks run. A launcher that uses ssh doesn't activate your environment, and `python -m torch.distributed.run` keeps the right one."
     "[ {?ray}Ray's workers need it on every node, or in runtime_env.]"},
    {R"(^ImportError: cannot import name|^AttributeError: module '|(?:unexpected keyword argument|required positional argument).*\n(?:$|.*(?:-packages/|/megatron/)))",
     package_mismatch, "The code was written for another version of that package", "Install the versions that the project pins, the same on every node."},
    {R"(UnpicklingError: (?:invalid load key|pickle data was truncated)|^EOFError: Ran out of input)", rank_exception,
     "The data being unpickled is incomplete or is not a pickle",
     "If it is a file, it is truncated, or was read while another rank wrote it. "
     "If it came from broadcast_object_list or a similar call, the ranks' calls differ, or objects need a group for the CPU: "
     "use the back end \"cpu:gloo,cuda:nccl\"."},
    {R"(Weights only load failed)", rank_exception, "From PyTorch 2.6, torch.load refuses objects other than tensors",
     "If you trust that checkpoint, pass weights_only=False, or upgrade the package that loads it."},
    {R"(Expected all tensors to be on the same device|tensor to be on the compute device|Inconsistent compute device)", rank_exception, "",
     "Call torch.cuda.set_device(LOCAL_RANK) first, and put the model and every input on that GPU. Don't write cuda:0 or use device_map=\"auto\"."},
    {R"('DistributedDataParallel' object has no attribute)", rank_exception, "", "DDP hides the model's own attributes: use model.module."},
    {R"(Error\(s\) in loading state_dict)", rank_exception, "",
     "Compare the keys that it lists. A DDP checkpoint has \"module.\" before each key, and a ZeRO 3 or FSDP checkpoint has "
     "empty tensors unless it was gathered."},
    {R"((?:expected|must have) .*(?:same dtype|scalar type)|Attempting to unscale FP16 gradients)", rank_exception, "",
     "Give the inputs the model's type, or run under autocast. With fp16 mixed precision, the trained weights must stay float32."},
    {R"(^(?:\S*Pickl\w+Error|TypeError: cannot pickle|AttributeError: Can't (?:pickle|get) local))", rank_exception, "",
     "What goes to a spawned process must be picklable: define it at a module's top level, and open files in the process itself."},
    {R"((?s)\n.*multiprocessing/(?:connection|resource_sharer)\.py|Pin memory thread exited)", rank_exception,
     "A DataLoader worker exited while it was handing over a batch",
     "Check whether the node ran out of memory or open files. Try persistent_workers=False, and num_workers=0 to see the worker's own error."},
    {R"(^StopIteration)", rank_exception, "That rank ran out of batches", "Give every rank the same number of batches, and at least one."},
    {R"((?s)^(?:requests|urllib3?|httpx|huggingface_hub)\.|couldn't connect to 'https)", rank_exception, "A download failed",
     "Download it beforehand, from a node that can reach that server, into a cache that all nodes see. "
     "A server may also refuse requests when many ranks download at once."},
  };
  return kinds;
}
// clang-format on

const ExceptionKind* kind_of(const Sighting& exception) {
  static const auto forms = [] {
    std::deque<RE2> all;
    for (const auto& each : exception_kinds()) all.emplace_back(each.form, RE2::Latin1);
    return all;
  }();
  const auto* frame = exception.stack && !exception.stack->empty() ? &exception.stack->front() : nullptr;
  const auto text = exception.text + "\n" + (frame != nullptr ? frame->file + " in " + frame->function : "");
  const auto form = std::ranges::find_if(forms, [&](const RE2& each) { return RE2::PartialMatch(text, each); });
  return form != forms.end() ? &exception_kinds()[static_cast<std::size_t>(form - forms.begin())] : nullptr;
}

bool is_of_the_group(const Sighting& exception) {
  const auto name = exception.value("name");
  const auto text = lower_case(exception.text);
  const bool is_general = is_one_of<std::string>(name, {"RuntimeError", "OSError", "TimeoutError"}) ||
                          name.starts_with("torch.distributed");
  return (is_general && exception.depth >= Depth::distributed) ||
         (name == "RuntimeError" && (text.find("gloo") != std::string::npos || text.find("nccl") != std::string::npos));
}

// The exceptions that ended a rank, and not because another had gone.
Lines fatal_exceptions(const JobLog& job) {
  const auto victims = job.with({Role::timeout, Role::lost_peer});
  std::map<int, const Sighting*> first_symptom;
  for (const auto* line : victims) {
    if (line->speaker.rank) first_symptom.try_emplace(*line->speaker.rank, line);
  }
  const bool has_ended_job = !victims.empty() || !job.with({Role::exit, Role::aftermath}).empty();
  std::map<std::size_t, std::uint64_t> lasts;  // by file
  for (const auto* line : job.with({Role::exception})) lasts[line->file] = std::max(lasts[line->file], line->last_line);
  // The end of a log is an end too, though a message and other ranks' tracebacks may follow.
  const auto ends_its_log = [&](const Sighting& each) {
    constexpr std::uint64_t near = 15;
    return job.progress_after(each) == 0 && job.finish_of(each.file) < each.line &&
           job.facts().files[each.file].lines < lasts[each.file] + near;
  };
  return job.where([&](const Sighting& each) {
    if (each.role() != Role::exception || is_of_the_group(each) || job.was_outlived(each)) return false;
    const auto symptom = first_symptom.find(each.speaker.rank.value_or(-1));
    if (symptom != first_symptom.end() && JobLog::is_before(*symptom->second, each).value_or(false)) return false;
    return has_ended_job || each.has_rank_prefix ||
           (ends_its_log(each) && !each.is_remark && (each.stack || kind_of(each) != nullptr));
  });
}

std::string headline_of(const Sighting& exception, const std::string& who) {
  constexpr std::size_t longest = 160;
  const auto name = exception.value("name");
  const auto message = trim(std::string_view(exception.text).substr(std::min(name.size() + 1, exception.text.size())));
  return fmt::format("{} raised {}{}{}{}", who, name, exception.user_code.empty() ? "" : " at " + exception.user_code,
                     message.empty() ? "" : ": ", shortened(message, longest));
}

// Where the exception is of no known kind, who raised it still says where to look.
std::string_view usual_advice(const JobLog& job, const Case& found) {
  const auto raisers = found.finding.ranks.size();
  if (raisers > 1 && raisers == job.ranks().size())
    return "Every rank raised it, so no host is at fault. Fix it in the program or its settings.";
  if (raisers > 0 && !job.with({Role::timeout, Role::lost_peer}).empty())
    return "Fix that in the program. The other ranks did not raise it, so look at what was different for this one: its "
           "batch, its files or a branch on its rank.";
  return "Fix that in the program, or in its arguments or input.";
}

}  // namespace

std::optional<Case> exception_case(const JobLog& job) {
  const auto lines = fatal_exceptions(job);
  if (lines.empty()) return std::nullopt;
  // One that was caught has no rank before it.
  const auto* uncaught = first_where(lines, [](const Sighting* each) { return each->has_rank_prefix; });
  const auto& first = uncaught != nullptr ? **uncaught : *lines.front();
  Case found{.finding = {.code = Code::rank_exception},
             .lines = those(lines,
                            [&](const Sighting* line) {
                              return line->value("name") == first.value("name") && line->user_code == first.user_code;
                            }),
             .names_culprits = true};
  auto& finding = found.finding;
  JobLog::blame(finding, found.lines);
  // Before it has joined, a rank prints no number. The launcher knows who ended with an exception's status.
  if (finding.ranks.empty() && job.with({Role::timeout, Role::lost_peer}).empty() &&
      std::ranges::all_of(job.with({Role::exception}),
                          [&](const Sighting* each) { return each->value("name") == first.value("name"); })) {
    JobLog::blame(finding, job.where([&](const Sighting& each) {
      return each.role() == Role::exit && each.value("status") == "1" && each.speaker.rank;
    }));
  }
  const auto who = finding.ranks.empty() ? JobLog::who(first.speaker) : JobLog::culprits_of(finding);
  finding.summary =
      headline_of(first, who.empty() || who == first.speaker.host ? "A rank" + (who.empty() ? "" : " on " + who) : who);
  const auto* kind = kind_of(first);
  finding.fix = job.advice(kind != nullptr ? kind->fix : usual_advice(job, found));
  if (kind == nullptr) return found;
  finding.code = kind->code;
  if (!kind->meaning.empty()) finding.summary = fmt::format("{}. {}", kind->meaning, capitalised(finding.summary));
  return found;
}

std::optional<Case> device_error_case(const JobLog& job) {
  const auto victims = job.with({Role::timeout, Role::lost_peer, Role::suspect});
  const auto loud = ranks_of(victims);
  const auto lines = job.where([&](const Sighting& each) {
    return each.role() == Role::vague && each.rule->code == Code::rank_exception && each.speaker.rank &&
           !loud.contains(*each.speaker.rank) && !job.was_outlived(each);
  });
  if (lines.empty() || loud.empty() || JobLog::is_before(*victims.front(), *lines.front()).value_or(false))
    return std::nullopt;
  Case found{
      {.code = Code::rank_exception, .fix = job.advice(lines.front()->rule->fix), .alternatives = {Code::gpu_hardware}},
      lines,
      true};
  JobLog::blame(found.finding, lines);
  found.finding.summary =
      JobLog::culprits_of(found.finding) + " failed with a GPU error, and the other ranks failed only afterwards";
  return found;
}

}  // namespace ddpdoctor
