#include <fmt/format.h>

#include "facts/limits.h"
#include "report/saved/aliases.h"
#include "report/saved/saved.h"
#include "report/saved/walk.h"
#include "system/text/host_ranges.h"

namespace ddpdoctor {
namespace {

void learn_launch(const Launch& launch, Aliases& aliases) {
  for (const auto& name : {launch.host.value, launch.local_addr.value, launch.listed_as, launch.meeting_host})
    aliases.add_host(name);
  for (const auto& name : expand_ranges(launch.node_list, limits::members).names) aliases.add_host(name);
  aliases.add_host(value_of(launch.variables, "MASTER_ADDR"));
  for (const auto& path : {launch.store_file, launch.python, launch.nccl_library, launch.settings_file})
    aliases.add_path(path);
  if (launch.training) aliases.add_path(launch.training->data_folder);
  aliases.add_label(launch.rdzv_id.value, "job");
}

// The fields that are known to hold a name. Text can show more.
void learn_names(Report& report, Aliases& aliases) {
  const auto add_hosts = [&](const Strings& names) {
    for (const auto& name : names) aliases.add_host(name);
  };
  const auto add_command = [&](const std::string& command) {
    const auto parts = words(command);
    const auto module = std::ranges::find(parts, "-m");
    if (module != parts.end() && module + 1 != parts.end() && !module[1].starts_with("torch."))
      aliases.add_label(module[1], "module");
  };
  walk(report, Overloaded{on<Member>([&](const Member& member) { add_hosts({member.host.hostname, member.node}); }),
                          on<RunFacts>([&](const RunFacts& facts) {
                            for (const auto& user : facts.other_users) aliases.add_user(user);
                          }),
                          on<Launch>([&](const Launch& launch) { learn_launch(launch, aliases); }),
                          on<Lookup>([&](const Lookup& lookup) { add_hosts({lookup.name, lookup.canonical_name}); }),
                          on<Profile>([&](const Profile& profile) { aliases.add_host(profile.fqdn); }),
                          on<Dropout>([&](const Dropout& dropout) { add_hosts({dropout.node, dropout.listed_as}); }),
                          on<Absentee>([&](const Absentee& absentee) { aliases.add_host(absentee.host); }),
                          on<JoinAttempt>([&](const JoinAttempt& join_attempt) {
                            for (const auto& card : join_attempt.unreached_peers) aliases.add_host(card.first);
                          }),
                          on<PortHolder>([&](const PortHolder& holder) {
                            aliases.add_user(holder.owner);
                            add_command(holder.command);
                          }),
                          on<GpuHealth>([&](const GpuHealth& gpu) { aliases.add_serial(gpu.serial); }),
                          on<GpuHolder>([&](const GpuHolder& holder) { aliases.add_user(holder.user); }),
                          on<JobProcess>([&](const JobProcess& process) { add_command(process.command); }),
                          on<NcclView>([&](const NcclView& view) {
                            aliases.add_path(view.path);
                            aliases.add_label(view.settings.text("NCCL_HOSTID"), "id");
                          }),
                          on<JobView>([&](const JobView& view) {
                            for (const auto& path : {view.script, view.python.executable}) aliases.add_path(path);
                          }),
                          on<PathView>([&](const PathView& view) { aliases.add_path(view.path); }),
                          on<FileProblem>([&](const FileProblem& problem) { aliases.add_path(problem.path); }),
                          on<CodePlace>([&](const CodePlace& place) { aliases.add_path(place.file); }),
                          on<LogOverview>([&](const LogOverview& logs) {
                            for (const auto& file : logs.dumps) aliases.add_path(file);
                          }),
                          on<LogFile>([&](const LogFile& file) { aliases.add_path(file.name); }),
                          on<UnreadLog>([&](const UnreadLog& file) { aliases.add_path(file.name); }),
                          on<LoggedHost>([&](const LoggedHost& host) { aliases.add_host(host.name); }),
                          on<Finding>([&](const Finding& finding) { add_hosts(finding.nodes); }),
                          on<Fitness>([&](const Fitness& fitness) {
                            for (const auto& names : {fitness.good, fitness.bad, fitness.undetermined})
                              add_hosts(names);
                          })});
}

// Whoever guesses what went into one, such as a hostname, could confirm the guess by it.
void learn_digests(Report& report, Aliases& aliases) {
  const auto add = [&](std::initializer_list<std::string_view> fields) {
    for (const auto field : fields) {
      for (const auto& word : words(field)) aliases.add_digest(word);
    }
  };
  walk(report, Overloaded{on<Member>([&](const Member& member) { aliases.keep(member.id); }),
                          on<Host>([&](const Host& host) { add({host.identity, host.network_stack}); }),
                          on<Resources>([&](const Resources& own) { add({own.machine, own.cgroup_id}); }),
                          on<MemoryPool>([&](const MemoryPool& pool) { add({pool.id}); }),
                          on<NcclView>([&](const NcclView& view) { add({view.host_id}); }),
                          on<JobProcess>([&](const JobProcess& process) { add({process.job}); })});
}

}  // namespace

void redact(std::span<Report> reports) {
  Aliases aliases;
  for (auto& report : reports) {
    // These would only say whose machines they are.
    report.command_line.clear();
    walk(report, Overloaded{on<Hardware>([](Hardware& hardware) { hardware.serial.clear(); }),
                            on<Card>([](Card& card) { card.guid.clear(); })});
    learn_names(report, aliases);
    learn_digests(report, aliases);
  }
  for (auto& report : reports) {
    walk(report, Overloaded{on<std::string>([&](const std::string& text) { aliases.learn(text); }),
                            on<IpAddress>([&](const IpAddress& address) { aliases.add_address(address); })});
  }
  for (auto& report : reports) {
    walk(report, Overloaded{on<std::string>([&](std::string& text) { text = aliases.replace(text); }),
                            on<IpAddress>([&](IpAddress& address) { address = aliases.replace(address); })});
    for (const auto& group : report.groups) {
      if (!group.facts.roster.empty() && !is_consistent(group.facts))
        throw UnusableReport("with its names replaced, the report would no longer be valid");
    }
    derive_details(report);
    add_unique(report.diagnosis.notes,
               fmt::format("Host names, users, paths and addresses in this report are placeholders{}",
                           report.logs ? ". A log's lines can hold other names: read them before you share it" : ""));
  }
}

}  // namespace ddpdoctor
