// accelerate launch, which merges its flags with a configuration file and hands over to torchrun or DeepSpeed.
#include <yaml-cpp/yaml.h>

#include <fmt/format.h>

#include "cli/job/readers.h"
#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/process/child.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

const FlagSyntax& accelerate_syntax() {
  static const FlagSyntax syntax{
      .launcher = "accelerate",
      .switches =
          "--quiet --cpu --multi_gpu --tpu --enable_cpu_affinity --dynamo_use_fullgraph --dynamo_use_dynamic "
          "--dynamo_use_regional_compilation --use_deepspeed --use_fsdp --use_parallelism_config "
          "--use_megatron_lm --same_network --module --no_python --tpu_cluster --no_tpu_cluster --tpu_use_sudo "
          "--downcast_bf16 --fp8_use_autocast_during_eval --debug --ipex --use_xpu",
      .aliases = {{"-q", "--quiet"}, {"-m", "--module"}, {"-t", "--tee"}},
      .takes_dashes = true};
  return syntax;
}

std::string default_configuration(const Environment& environment) {
  const auto home = value_of(environment, "HOME");
  const auto cache = environment.contains("XDG_CACHE_HOME") ? environment.at("XDG_CACHE_HOME") : "~/.cache";
  auto folder = environment.contains("HF_HOME") ? environment.at("HF_HOME") : cache + "/huggingface";
  if (folder.starts_with("~/")) folder.replace(0, 1, home);
  return folder + "/accelerate/default_config.yaml";
}

// Each key as the flag of its name. JSON is YAML too.
Changes read_configuration(Job& job, Instant deadline) {
  constexpr std::string_view title = "accelerate's configuration";
  const auto& path = job.settings_file;
  const auto refusal = [&](std::string_view why) {
    return UsageError(fmt::format("{} {}: {}", title, shown(path), why));
  };
  const auto text = read_launcher_file(title, path, !path.ends_with(".json"), job, deadline);
  Changes keys;
  const auto add_scalars = [&](const YAML::Node& map) {
    for (const auto& entry : map) {
      const auto flag = "--" + entry.first.Scalar();
      if (entry.second.IsScalar()) keys[flag] = entry.second.Scalar();
      if (entry.second.IsNull()) keys.erase(flag);
    }
  };
  try {
    const auto root = YAML::Load(text);
    if (!root.IsMap()) throw refusal("expected lines such as num_machines: 2");
    for (const auto* section : {"deepspeed_config", "mpirun_config"}) {
      if (const auto inner = root[section]; inner && inner.IsMap()) add_scalars(inner);
    }
    add_scalars(root);
  } catch (const YAML::Exception& error) {
    throw refusal(fmt::format("line {}: {}", error.mark.line + 1, error.msg));
  }
  if (!keys.contains("--distributed_type")) throw refusal("it has no distributed_type");
  // accelerate reads these, and its flags' defaults then win.
  for (const auto* flag : {"--rdzv_backend", "--same_network"}) keys.erase(flag);
  return keys;
}

class AccelerateLaunch {
 public:
  AccelerateLaunch(Job& job, const Reading& reading) : job_(job), reading_(reading), settings_(job.command.options) {}

  void read() {
    const bool has_configuration = merge_configuration();
    if (has("--mpirun_hostfile") || has("--tpu") || type() == "XLA" ||
        text("--compute_environment") == "AMAZON_SAGEMAKER")
      throw UsageError(
          "ddpdoctor can't follow accelerate to mpirun, TPUs or SageMaker. On each node, run: ddpdoctor check --master "
          "HOST --nnodes N --python PYTHON");

    machines_ = whole_number(settings_, "--num_machines", 1, limits::members).value_or(1);
    const auto processes = whole_number(settings_, "--num_processes", 1, limits::job_ranks);
    if (has_configuration && !processes && type() != "NO")
      throw UsageError(
          fmt::format("{} has no num_processes, so accelerate needs --num_processes", shown(job_.settings_file)));
    const bool names_mode = std::ranges::any_of(words("--multi_gpu --use_deepspeed --use_fsdp --use_megatron_lm"),
                                                [&](const std::string& flag) { return has(flag); });
    const int gpus = !has_configuration && !has("--cpu") && (!processes || !names_mode) ? reading_.count_gpus() : 0;
    processes_ = processes.value_or(std::max(gpus, 1));
    choose_gpus();
    const bool uses_deepspeed = has("--use_deepspeed") || (!names_mode && type() == "DEEPSPEED");
    const bool starts_ranks = names_mode || (has_configuration ? !is_one_of<std::string>(type(), {"NO", "MULTI_CPU"})
                                                               : gpus > 1 && processes_ > 1);
    job_.names = {{"--node-rank", "--machine_rank"},        {"--nnodes", "--num_machines"},
                  {"--master-addr", "--main_process_ip"},   {"--rdzv-endpoint", "--main_process_ip"},
                  {"--master-port", "--main_process_port"}, {"--rdzv-conf", "--rdzv_conf"}};
    if (has("--cpu") || !starts_ranks) return start_one_process();
    if (uses_deepspeed) change_process_environment({{"PYTHONPATH", python_path_with(job_.command.folder)}});
    // The ranks read it, so it is looked for like the script's own paths.
    if (const auto file = text("--deepspeed_config_file"); uses_deepspeed && !file.empty() && file != "none")
      job_.command.arguments.push_back("--deepspeed_config_file=" + file);
    if (processes_ < machines_)
      refuse("--num_processes", std::to_string(processes_),
             "it is the total for all machines, so it can't be less than the number of machines");
    uses_deepspeed&& machines_ > 1 && text("--deepspeed_multinode_launcher") != "standard" ? hand_to_deepspeed()
                                                                                           : hand_to_torchrun();
  }

 private:
  bool has(const std::string& flag) const { return settings_.contains(flag); }
  std::string text(const std::string& flag) const { return has(flag) ? settings_.at(flag).value_or("") : ""; }
  std::string type() const { return text("--distributed_type"); }

  bool merge_configuration() {
    auto& command = job_.command;
    const auto path =
        command.absolute(has("--config_file") ? text("--config_file") : default_configuration(process_environment()));
    if (!has("--config_file") && (has("--cpu") || !is_regular_file(path))) return false;
    job_.settings_file = path;
    command.options["--config_file"] = path;
    settings_.merge(read_configuration(job_, reading_.deadline));
    return true;
  }

  // Only once it has counted them all.
  void choose_gpus() {
    if (!has("--gpu_ids") || text("--gpu_ids") == "all") return;
    const std::string name = "CUDA_VISIBLE_DEVICES";
    const auto environment = process_environment();
    job_.command.launcher_variables[name] =
        environment.contains(name) ? std::optional(environment.at(name)) : std::nullopt;
    job_.set_by_command.push_back(name);
    change_process_environment({{name, text("--gpu_ids")}});
  }

  std::string port() {
    const auto chosen = whole_number(settings_, "--main_process_port", 0, UINT16_MAX);
    const auto usual = std::to_string(default_master_port);
    if (chosen == 0 && machines_ > 1) {
      job_.problems.push_back({Flaw::bad_url, "--main_process_port", "0",
                               "each machine then picks a free port of its own, and they never meet", usual});
    }
    return chosen.value_or(0) == 0 ? usual : std::to_string(*chosen);
  }

  std::string machine_rank() const {
    return std::to_string(whole_number(settings_, "--machine_rank", -1, limits::job_ranks).value_or(0));
  }

  void hand_to_torchrun() {
    auto& flags = job_.flags;
    flags = {{"--nproc-per-node", std::to_string(processes_ / machines_)}, {"--master-port", port()}};
    if (machines_ == 1) {
      job_.style = Style::alone;  // where its port is taken, it finds another
      return;
    }
    if (!has("--main_process_ip"))
      throw UsageError(
          "with several machines, accelerate needs --main_process_ip, or main_process_ip in its configuration");
    if (!is_host(text("--main_process_ip")) && parse_host_port(text("--main_process_ip")).host.empty())
      refuse("--main_process_ip", text("--main_process_ip"), "expected a host name or address");
    if (job_.settings_file.empty() && !has("--machine_rank"))
      throw UsageError("with several machines, accelerate needs --machine_rank");
    job_.style = Style::torchrun;
    flags.insert({{"--nnodes", std::to_string(machines_)},
                  {"--node-rank", machine_rank()},
                  {"--master-addr", text("--main_process_ip")},
                  {"--rdzv-backend", has("--rdzv_backend") ? text("--rdzv_backend") : "static"},
                  {"--rdzv-conf", text("--rdzv_conf")}});
    if (flags["--rdzv-backend"] != "static" && !has("--same_network"))
      flags["--rdzv-endpoint"] = fmt::format("{}:{}", text("--main_process_ip"), flags["--master-port"]);
  }

  void hand_to_deepspeed() {
    Changes options{{"--hostfile", has("--deepspeed_hostfile") ? text("--deepspeed_hostfile") : "None"},
                    {"--master_port", port()}};
    if (has("--main_process_ip")) options["--master_addr"] = text("--main_process_ip");
    if (has("--deepspeed_exclusion_filter")) {
      options["--exclude"] = text("--deepspeed_exclusion_filter");
    } else if (has("--deepspeed_inclusion_filter")) {
      options["--include"] = text("--deepspeed_inclusion_filter");
    } else {
      options["--num_gpus"] = std::to_string(processes_ / machines_);
    }
    if (const auto launcher = text("--deepspeed_multinode_launcher"); launcher == "nossh") {
      options.insert({{"--no_ssh", std::nullopt}, {"--node_rank", machine_rank()}});
    } else if (!launcher.empty()) {
      options["--launcher"] = launcher;
    }
    job_.command.options["--deepspeed_hostfile"] = job_.command.absolute(options["--hostfile"].value_or(""));
    // It appends these to .deepspeed_env, so they win.
    auto variables = process_environment();
    std::erase_if(variables, [](const auto& each) {
      return each.second.empty() || (each.first + each.second).find_first_of(";\n<> ") != std::string::npos;
    });
    follow_deepspeed(job_, options, std::move(variables), reading_);
    if (!job_.fleet.empty() && reading_.import_deadline) ask_accelerate(*reading_.import_deadline);
  }

  // No rehearsal starts it then, so it is asked whether it takes its flags and its configuration.
  void ask_accelerate(Instant deadline) {
    const auto& command = job_.command;
    Strings line{command.python, "-B", "-c",
                 "from accelerate.commands import launch as a; "
                 "a._validate_launch_command(a.launch_command_parser().parse_args()); print('\\naccepted')"};
    for (const auto& [flag, value] : command.options) line.push_back(value ? flag + "=" + *value : flag);
    line.emplace_back("script.py");
    const auto output = output_of(line, deadline);
    if (contains(split(output, '\n'), "accepted")) return;
    if (Clock::now() < deadline)
      throw UsageError("accelerate rejects its own settings: " + last_line(output).substr(0, 300));
    job_.problems.push_back({.flaw = Flaw::not_understood,
                             .setting = "accelerate's configuration",
                             .value = job_.settings_file,
                             .detail = "accelerate did not say in time whether it accepts this configuration",
                             .advice = "If PyTorch is only slow to load here, raise --timeout."});
  }

  // That process is a rank only if its variables make it one.
  void start_one_process() {
    if (has("--cpu") || lower_case(text("--use_cpu")) == "true") job_.flags["--device"] = "cpu";
    const auto environment = process_environment();
    const bool has_peers = processes_ > 1 || machines_ > 1;
    if (has_peers && environment.contains("RANK")) {
      job_.style = Style::ranks;
      job_.flags.insert({{"--master-addr", has("--main_process_ip") ? text("--main_process_ip") : "127.0.0.1"},
                         {"--master-port", port()}});
      return;
    }
    job_.style = Style::alone;
    job_.flags["--nproc-per-node"] = "1";
    if (!has_peers) return;
    job_.problems.push_back(
        {.flaw = Flaw::not_understood,
         .setting = machines_ > 1 ? "--num_machines" : "--num_processes",
         .value = std::to_string(machines_ > 1 ? machines_ : processes_),
         .detail = "with these settings accelerate starts one process, which joins no group",
         .advice = job_.flags.contains("--device") || type() == "MULTI_CPU"
                       ? "On CPUs, accelerate leaves starting the ranks to MPI. Start the script with torchrun instead."
                       : "Add --multi_gpu, or set distributed_type: MULTI_GPU in its "
                         "configuration, so that it starts the ranks."});
  }

  Job& job_;
  const Reading& reading_;
  Changes settings_;  // the flags, and then the keys that no flag overrides
  int machines_ = 1;
  int processes_ = 1;
};

}  // namespace

void read_accelerate_command(Job& job, const Reading& reading) {
  take_launcher_flags(accelerate_syntax(), job.command);
  for (const auto& flag : words("--tee --log_dir --max_restarts --quiet --debug")) job.command.options.erase(flag);
  AccelerateLaunch(job, reading).read();
}

}  // namespace ddpdoctor
