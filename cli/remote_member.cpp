#include <unistd.h>

#include <filesystem>

#include "cli/commands.h"
#include "cli/options.h"
#include "cluster/bundle.h"
#include "cluster/remote.h"
#include "facts/limits.h"
#include "probes/greeting.h"
#include "probes/host.h"
#include "system/child.h"
#include "system/codec.h"
#include "system/files.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

void tell(const RemoteNews& news) { ParentPipe(STDOUT_FILENO).send(encode(news)); }

// The one that ssh came in by is known to work, unless it means only this host.
std::string own_address(const Environment& environment) {
  const auto connection = words(value_of(environment, "SSH_CONNECTION"));
  const auto used = connection.size() == 4 ? IpAddress::parse(connection[2]) : std::nullopt;
  if (used && used->is_routable()) return used->text();
  const auto usable = Host{.interfaces = list_interfaces()}.usable_addresses();
  return (usable.empty() ? IpAddress::loopback() : usable.front()).text();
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
    changes["LD_LIBRARY_PATH"] = path.empty() ? std::nullopt : std::optional(path);
  }
  change_process_environment(changes);
  std::error_code absent;  // then relative paths start at home
  std::filesystem::current_path(orders.folder, absent);
}

CheckOptions options_for(const Orders& orders) {
  auto arguments = parse_arguments(orders.words);
  arguments.token = orders.token;
  arguments.baseline_file.reset();
  if (arguments.smoke) arguments.smoke->baseline = orders.baseline;
  auto& flags = arguments.job_flags;
  for (const auto* flag : {"--master-addr", "--master-port"}) flags.erase(flag);
  flags["--master"] = orders.master;
  flags["--nnodes"] = std::to_string(orders.nodes);
  arguments.slots = orders.slots;
  auto options = options_from(arguments, process_environment());
  options.launch.starter = Starter::ssh;
  options.launch.listed_as = orders.listed_as;
  options.spent = orders.spent;
  options.lifeline = STDIN_FILENO;
  return options;
}

CheckObserver relay_to_starter(const Orders& orders, Instant& last_bulletin) {
  const auto on = [&](Moment moment) {
    return [&, moment](const RunFacts& facts) {
      // Each has all the facts, which grow with a sweep. A doctor that is still alone has no news for the others.
      const bool is_news = facts.roster[facts.coordinator].launch.listed_as == orders.listed_as &&
                           2 * facts.roster.size() > static_cast<std::size_t>(orders.nodes);
      if (!is_news || since(last_bulletin) < 250ms) return;
      tell(Bulletin{moment, facts});
      last_bulletin = Clock::now();
    };
  };
  return {.on_waiting = [](const Roster& /*roster*/, Duration /*waited*/) {},
          .on_testing = [](std::string_view what) { tell(std::string(what)); },
          .on_interim = on(Moment::interim),
          .on_measuring = on(Moment::measuring),
          .on_training = on(Moment::training),
          .on_final =
              [](const RunFacts& facts, Position self) {
                if (is_spokesman(facts, self)) tell(Bulletin{Moment::end, facts});
              },
          .on_tick = [] { tell(Alive{}); }};
}

}  // namespace

ExitCode remote_member() {
  write_all(STDOUT_FILENO, remote_opening);
  tell(Ready{std::string(doctor_version()), own_address(process_environment())});
  const ParentPipe starter(STDIN_FILENO);
  const auto orders =
      starter.ready_within(limits::longest_wait) ? decode<Orders>(starter.receive().value_or("")) : std::nullopt;
  if (!orders) return ExitCode::incomplete;
  try {
    take_on_surroundings(*orders);
    Instant last_bulletin;
    run_check(options_for(*orders), relay_to_starter(*orders, last_bulletin));
  } catch (const UsageError& error) {
    tell(Refusal{error.what()});
    return ExitCode::unusable;
  }
  reap_children(1s);
  return ExitCode::passed;  // the verdict is the starter's to give
}

}  // namespace ddpdoctor
