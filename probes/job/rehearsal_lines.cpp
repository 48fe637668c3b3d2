#include <fmt/format.h>

#include "probes/job/rehearsal.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// Whatever would write outside the scratch folder, hide the ranks' output, or run the script as something else.
Changes scratch_variables(const JobCommand& command, const RehearsalPlan& plan, const StandIns& stand_ins) {
  Changes variables{{"TMPDIR", stand_ins.folder},     {"TRITON_CACHE_DIR", stand_ins.folder},
                    {"PYTHONDONTWRITEBYTECODE", "1"}, {"PET_RDZV_ID", "ddpdoctor-" + plan.id},
                    {"NCCL_DEBUG", "WARN"},           {"NCCL_RAS_ENABLE", "0"}};
  for (const auto& name :
       words("PET_MODULE PET_NO_PYTHON PET_RUN_PATH PET_LOG_DIR PET_LOGS_SPECS PET_REDIRECTS PET_TEE PET_MAX_RESTARTS "
             "PET_LOCAL_RANKS_FILTER TORCHELASTIC_ERROR_FILE NCCL_DEBUG_FILE NCCL_TOPO_DUMP_FILE NCCL_GRAPH_DUMP_FILE "
             "TORCH_FR_DUMP_TEMP_FILE TORCH_NCCL_DEBUG_INFO_TEMP_FILE TORCH_NCCL_DEBUG_INFO_PIPE_FILE DS_ENV_FILE "
             "DDPDOCTOR_TOKEN")) {
    variables[name] = std::nullopt;
  }
  variables["TORCH_NCCL_DUMP_ON_TIMEOUT"] = "0";
  // These must lead where they do from the job's folder.
  const auto environment = process_environment();
  for (const auto& name : words("PATH PYTHONPATH LD_LIBRARY_PATH NCCL_CONF_FILE NCCL_TOPO_FILE HF_HOME")) {
    auto places = split(value_of(environment, name), ':');
    for (auto& place : places) place = command.absolute(place);
    if (!value_of(environment, name).empty()) variables[name] = join(places, ":");
  }
  return variables;
}

std::string option_for(const JobCommand& command, std::string setting) {
  if (command.options_for.contains(setting)) return command.options_for.at(setting);
  std::replace(setting.begin() + 2, setting.end(), '-', '_');
  return setting;
}

ProcessLine launcher_line(const JobCommand& command, const Launch& launch, Changes changes, const StandIns& stand_ins,
                          ProcessLine line) {
  if (launch.launcher == Launcher::alone && !launch.port.name.empty())
    changes[launch.port.name] = std::to_string(stand_ins.port);
  if (!launch.store_file.empty()) changes["--rdzv-endpoint"] = stand_ins.store_file;
  auto options = command.options;
  for (const auto& [setting, value] : changes) {
    if (setting.starts_with("--")) options[option_for(command, setting)] = value;
  }
  append(line.words, command.launcher);
  for (const auto& [flag, value] : options) line.words.push_back(value ? flag + "=" + *value : flag);
  line.words.push_back(stand_ins.script);
  // torchrun's argparse looks at these too, and stops at one that could be short for two of its own, such as --r.
  for (const auto& word : command.tool == Tool::torchrun ? command.arguments : Strings{}) {
    if (word.starts_with("--")) line.words.push_back(word.substr(0, word.find_first_of("= ")));
  }
  return line;
}

// Empty for env://.
std::string store_url(const Launch& launch, const Changes& changes, const StandIns& stand_ins) {
  if (!launch.store_file.empty()) return "file://" + stand_ins.store_file;
  if (launch.host.name != "--init-method") return "";
  const auto changed = changes.find(launch.host.name);
  const auto url = changed != changes.end() ? changed->second.value_or("") : launch.init_method;
  return url.substr(0, url.find('?'));
}

Changes master_variables(const Launch& launch, const Changes& changes, const StandIns& stand_ins) {
  const auto now = [&](const std::string& setting, const std::string& otherwise) {
    return changes.contains(setting) ? changes.at(setting).value_or(otherwise) : otherwise;
  };
  auto host = now(launch.host.name, launch.host.value);
  auto port = now(launch.port.name, std::to_string(launch.port.value));
  if (launch.host.name == launch.port.name && changes.contains(launch.host.name)) {
    port = host.substr(host.rfind(':') + 1);
    host.resize(host.rfind(':'));
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  }
  const bool is_any_port = launch.launcher == Launcher::alone || port == "0";
  return {{"MASTER_ADDR", host}, {"MASTER_PORT", is_any_port ? std::to_string(stand_ins.port) : port}};
}

}  // namespace

std::vector<ProcessLine> rehearsal_lines(const JobCommand& command, const Launch& launch, const RehearsalPlan& plan,
                                         const StandIns& stand_ins) {
  const bool has_launcher = !command.launcher.empty() || !command.is_interpreter;
  const auto url = has_launcher ? "" : store_url(launch, plan.changes, stand_ins);
  ProcessLine line{{command.program}, scratch_variables(command, plan, stand_ins)};
  append(line.words, command.python_flags);
  line.variables["DDPDOCTOR_REHEARSAL"] = fmt::format("{} {} {} {}", name_of(plan.backend), name_of(plan.tensors),
                                                      seconds(wall_clock() + plan.limit), url.empty() ? "env://" : url);
  for (const auto& [name, value] : command.launcher_variables) line.variables[name] = value;
  for (const auto& [setting, value] : plan.changes) {
    if (contains(reported_variables(), setting) && setting != "PET_RDZV_ID") line.variables[setting] = value;
  }
  if (has_launcher) return {launcher_line(command, launch, plan.changes, stand_ins, std::move(line))};

  line.words.push_back(stand_ins.script);
  if (url.empty()) {
    for (const auto& [name, value] : master_variables(launch, plan.changes, stand_ins)) line.variables[name] = value;
  }
  line.variables["WORLD_SIZE"] = std::to_string(plan.world_size);
  std::vector<ProcessLine> lines;
  for (const int local_rank : plan.local_ranks) {
    line.variables["RANK"] = std::to_string(plan.first_rank + std::ssize(lines));
    line.variables["LOCAL_RANK"] = std::to_string(local_rank);
    lines.push_back(line);
  }
  return lines;
}

}  // namespace ddpdoctor
