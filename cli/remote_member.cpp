#include <unistd.h>

#include <filesystem>

#include "cli/group_command.h"
#include "cli/options.h"
#include "cluster/ssh/remote.h"
#include "cluster/ssh/ssh.h"
#include "facts/limits.h"
#include "probes/host/host.h"
#include "probes/network/greeting.h"
#include "system/codec.h"
#include "system/network/frame.h"
#include "system/printing.h"
#include "system/process/child.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

void tell(const RemoteNews& news) { print(STDOUT_FILENO, framed(encode(news)), Printout::progress); }

// There is no point in adding news that will be stale by the time that the starter reads it.
bool is_ssh_behind() { return unwritten() > 64 << 10; }

// A cut connection can leave a frame half read, or half written, for good.
void end_within(Duration limit) {
  ::alarm(static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(limit).count()));
}

std::optional<Orders> await_orders() {
  const ParentPipe ssh(STDIN_FILENO);
  for (Duration limit = Arguments{}.timeout;;) {
    end_within(limit);
    const auto frame = ssh.receive().value_or("");
    end_within(0s);
    if (!all_digits(frame) || frame.empty()) return decode<Orders>(frame);
    limit = Duration(parse_integer(frame).value_or(1));
  }
}

// The one that ssh came in by is known to work, unless it means only this host.
std::string own_address(const Environment& environment) {
  const auto connection = words(value_of(environment, "SSH_CONNECTION"));
  const auto used = connection.size() == 4 ? IpAddress::parse(connection[2]) : std::nullopt;
  if (used && used->is_routable()) return used->text();
  const auto usable = Host{.interfaces = list_interfaces()}.usable_addresses();
  return (usable.empty() ? IpAddress::loopback() : usable.front()).text();
}

std::string first_address() {
  const auto listed = words(output_of({"hostname", "-I"}, Clock::now() + 2s));
  return !listed.empty() && IpAddress::parse(listed.front()) ? listed.front() : "";
}

void take_on_surroundings(const Orders& orders) {
  Changes changes;
  for (const auto& variable : orders.variables) {
    const auto equals = variable.find('=');
    changes[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  // The libraries that --copy brought are not for the job's Python.
  const std::string saved(own_library_path);
  if (const auto environment = process_environment(); environment.contains(saved)) {
    const auto& path = environment.at(saved);
    changes.try_emplace("LD_LIBRARY_PATH", path.empty() ? std::nullopt : std::optional(path));
  }
  change_process_environment(changes);
  std::error_code absent;  // then relative paths start at home
  std::filesystem::current_path(orders.folder, absent);
}

Arguments arguments_in(const Orders& orders, const std::vector<Command>& commands) {
  auto arguments = parse_arguments(commands, orders.words);
  if (arguments.command == nullptr || arguments.command->run_on_group == nullptr)
    throw UsageError("that command can't be run on a group of hosts");
  arguments.flags["--token"] = orders.token;
  arguments.input = orders.input;
  auto& flags = arguments.job_flags;
  for (const auto* flag : {"--master-addr", "--master-port"}) flags.erase(flag);
  flags["--master"] = orders.master;
  flags["--nnodes"] = std::to_string(orders.nodes);
  arguments.slots = orders.slots;
  arguments.place = {orders.listed_as, orders.index, orders.first_address};
  return arguments;
}

SessionOptions options_for(const GroupCommand& command, const Orders& orders) {
  auto options = command.options(process_environment(), deadline_to_join(command.arguments()));
  options.launch.started_by = StartedBy::ssh;
  options.launch.listed_as = orders.listed_as;
  options.spent = orders.spent;
  options.ssh_input = STDIN_FILENO;
  return options;
}

Observer forward_over_ssh(const Orders& orders, Instant& last_sent, bool& has_ssh) {
  const auto on = [&](Moment moment) {
    return [&, moment](const RunFacts& facts) {
      // Each has all the facts, which grow with a sweep. A doctor that is still alone has no news for the others.
      const bool is_news = facts.launch().listed_as == orders.listed_as &&
                           2 * facts.roster.size() > static_cast<std::size_t>(orders.nodes);
      if (!is_news || since(last_sent) < 250ms || is_ssh_behind()) return;
      tell(RemoteFacts{moment, facts});
      last_sent = Clock::now();
    };
  };
  return {.on_waiting = [](const Roster& /*roster*/, Duration /*waited*/) {},
          .on_testing = [](std::string_view what) { tell(std::string(what)); },
          .on_interim = on(Moment::interim),
          .on_progress = on(Moment::progress),
          .on_final =
              [&](const RunFacts& facts, Position self) {
                has_ssh = std::ranges::none_of(facts.departures, [&](const Departure& each) {
                  return each.member == facts.roster[self].id && each.how == Leaving::lost_ssh;
                });
                if (is_spokesman(facts, self)) tell(RemoteFacts{Moment::end, facts});
              },
          .on_tick = [] { tell(Alive{}); }};
}

}  // namespace

ExitCode remote_member(const std::vector<Command>& commands) {
  print(STDOUT_FILENO, std::string(remote_opening), Printout::progress);
  tell(Ready{std::string(doctor_version()), own_address(process_environment()), first_address()});
  const auto orders = await_orders();
  if (!orders) return ExitCode::incomplete;
  try {
    take_on_surroundings(*orders);
    Instant last_sent;
    bool has_ssh = true;
    const auto arguments = arguments_in(*orders, commands);
    const auto command = arguments.command->run_on_group(arguments);
    command->prepare();
    const auto options = options_for(*command, *orders);
    run_session(options, forward_over_ssh(*orders, last_sent, has_ssh), [&](const Lead& lead) { command->lead(lead); });
    reap_children(1s);
    end_within(has_ssh ? options.timeout : 1s);
  } catch (const UsageError& error) {
    tell(Refusal{error.what()});
    return ExitCode::unusable;
  }
  return ExitCode::passed;  // the verdict is the starter's to give
}

}  // namespace ddpdoctor
