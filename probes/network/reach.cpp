#include "probes/network/reach.h"

#include <utility>

namespace ddpdoctor {

ReachProbe::ReachProbe(EventLoop& loop, const std::string& host, Port port, const Connector::Options& options,
                       Permit permit, std::function<void(Reach)> done)
    : done_(std::move(done)),
      lookup_(loop, host, options.limit, [=, this, &loop, permit = std::move(permit)](Lookup lookup) {
        reach_.lookup = std::move(lookup);
        for (const auto& address : reach_.lookup.addresses) {
          const auto i = reach_.connections.size();
          reach_.connections.push_back({.to = {address, port}});
          pending_.push_back(permit(address));
          if (!pending_.back()) continue;
          connectors_.emplace_back(loop, Endpoint{address, port}, options, [this, i](Connector::Outcome outcome) {
            reach_.connections[i] = std::move(outcome.connection);
            pending_[i] = false;
            finish_if_settled();
          });
        }
        finish_if_settled();
      }) {}

void ReachProbe::finish_if_settled() {
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    if (pending_[i]) return;
    if (!reach_.connections[i].was_accepted()) continue;
    reach_.connections.resize(i + 1);  // a client would never get to the rest
    break;
  }
  connectors_.clear();
  std::exchange(done_, nullptr)(std::move(reach_));
}

}  // namespace ddpdoctor
