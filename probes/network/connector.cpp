#include "probes/network/connector.h"

#include <cerrno>
#include <utility>

#include "probes/network/route.h"

namespace ddpdoctor {
namespace {

Contact contact_for(int error) {
  switch (error) {
    case ECONNREFUSED:
      return Contact::refused;
    case ECONNRESET:
    case EPIPE:
      return Contact::opened;
    case ETIMEDOUT:
      return Contact::silent;
    case ENETUNREACH:
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
    case EINVAL:
    case ENODEV:
      return Contact::no_route;
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOMEM:
      return Contact::not_tried;
    default:
      return Contact::unreachable;
  }
}

}  // namespace

Connector::Connector(EventLoop& loop, const Endpoint& to, const Options& options, Done done)
    : to_(to), done_(std::move(done)), deadline_(loop) {
  auto socket = start_connect(to, options.segment_limit);
  if (!socket.fd) {
    contact_ = contact_for(socket.error);
    deadline_.start(0ms, [this] { finish(contact_); });
    return;
  }
  stream_ = std::make_unique<Stream>(loop, std::move(socket.fd));
  stream_->when_connected([this, expect = options.expect_greeting] { on_connected(expect); });
  deadline_.start(options.limit, [this] { finish(contact_); });
}

void Connector::on_connected(bool expect_greeting) {
  if (const int error = pending_error(stream_->fd()); error != 0) return finish(contact_for(error));
  contact_ = Contact::opened;
  if (!expect_greeting) return finish(contact_);
  // The marker is read by itself so that a stranger's short banner ends the wait.
  stream_->read_into(marker_, Greeting::marker.size(), [this](bool /*complete*/) {
    if (marker_ != Greeting::marker) return finish(contact_);
    stream_->read_into(rest_, Greeting::size - marker_.size(), [this](bool /*complete*/) {
      const auto greeting = Greeting::parse(marker_ + rest_);
      greeting ? finish(Contact::greeted, *greeting) : finish(contact_);
    });
  });
}

ConnectAttempt Connector::so_far() const {
  ConnectAttempt connection{.to = to_, .contact = contact_, .route = route_to(to_.address)};
  if (contact_ != Contact::greeted && !connection.route.gateway)
    connection.route.neighbour_mac = neighbour_mac(to_.address);
  return connection;
}

void Connector::finish(Contact contact, Greeting greeting) {
  contact_ = contact;
  deadline_.cancel();
  if (contact != Contact::greeted) stream_.reset();
  Outcome outcome{so_far(), std::move(greeting), std::move(stream_)};
  outcome.connection.answered_by = outcome.greeting.id;
  std::exchange(done_, nullptr)(std::move(outcome));
}

}  // namespace ddpdoctor
