#include "cluster/group/listener.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include <fmt/format.h>

#include "probes/network/greeting.h"
#include "system/containers.h"
#include "system/crypto.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_ports = 16;
constexpr std::size_t most_callers = 256;
constexpr std::size_t most_refusals_kept = 8;
constexpr Duration time_to_sign_in = 5s;

}  // namespace

struct JoinListener::Caller {
  Caller(EventLoop& loop, std::unique_ptr<Stream> connection) : stream(std::move(connection)), deadline(loop) {}

  std::unique_ptr<Stream> stream;  // until the greeting is out
  std::unique_ptr<ControlChannel> channel;
  Timer deadline;
  std::string greeting;
  std::string nonce;
  bool answered = false;
  bool admitted = false;
};

JoinListener::JoinListener(EventLoop& loop, Credentials own, Handlers handlers)
    : loop_(loop), own_(std::move(own)), handlers_(std::move(handlers)) {}

JoinListener::~JoinListener() = default;

PortState JoinListener::open(Port port) {
  if (acceptors_.contains(port)) return {.port = port, .listening = true};
  auto socket =
      acceptors_.size() < most_ports ? listen_tcp(std::nullopt, port, control_segments) : Socket{.error = EMFILE};
  if (!socket.fd) return {.port = port, .taken = socket.error == EADDRINUSE, .error = error_text(socket.error)};
  port = local_endpoint(socket.fd.get()).port;
  acceptors_.try_emplace(port, loop_, std::move(socket.fd),
                         [this, port](std::unique_ptr<Stream> stream) { greet(std::move(stream), port); });
  return {.port = port, .listening = true};
}

void JoinListener::close_all_but(const std::vector<Port>& kept) {
  std::erase_if(acceptors_, [&](const auto& acceptor) { return !contains(kept, acceptor.first); });
}

void JoinListener::close_all() {
  acceptors_.clear();
  callers_.clear();
}

void JoinListener::greet(std::unique_ptr<Stream> stream, Port port) {
  if (callers_.size() >= most_callers) {
    // A real doctor that is dropped here tries again; one that is already admitted would not.
    const auto oldest = std::ranges::find(callers_, false, &Caller::admitted);
    if (oldest == callers_.end()) return;
    callers_.erase(oldest);
  }
  auto& caller = callers_.emplace_back(loop_, std::move(stream));
  const auto greeting = Greeting::fresh(own_.purpose_of(port), own_.id);
  caller.nonce = greeting.nonce;
  caller.greeting = greeting.bytes();
  caller.deadline.start(time_to_sign_in, [this, &caller] { dismiss(caller); });
  caller.stream->write(caller.greeting, [this, &caller](bool /*complete*/) {
    caller.channel = std::make_unique<ControlChannel>(
        loop_, std::move(caller.stream),
        ControlChannel::Handlers{[this, &caller](Message message) { on_message(caller, std::move(message)); },
                                 [this, &caller](Leaving /*how*/) { dismiss(caller); }});
  });
}

void JoinListener::on_message(Caller& caller, Message message) {
  if (const auto* hello = std::get_if<Hello>(&message); hello != nullptr && !std::exchange(caller.answered, true)) {
    return caller.channel->send(answer_to(caller, *hello));
  }
  auto* introduction = std::get_if<Introduce>(&message);
  if (introduction == nullptr || !caller.admitted || !is_plausible(introduction->member)) return dismiss(caller);
  auto channel = std::move(caller.channel);
  dismiss(caller);
  handlers_.on_guest(std::move(channel), std::move(introduction->member));
}

Message JoinListener::verdict_on(const Caller& caller, const Hello& hello) const {
  if (hello.version != doctor_version()) return Refuse{Objection::version};
  if (own_.candidacy.count == 1) return Refuse{Objection::lone};
  if (!signature_matches(hello.signature, own_.token, guest_challenge(caller.nonce))) return Refuse{Objection::token};
  if (const auto objection = own_.affiliation.objection_to(hello.affiliation)) return Refuse{*objection};
  return handlers_.verdict(hello);
}

void JoinListener::note_refusal(const Caller& caller, const Hello& hello, Objection objection) {
  constexpr std::size_t longest_name = 64;
  if (turned_away_.size() >= most_refusals_kept) return;
  auto text = fmt::format("{}: {}", caller.channel->far_end().address.text(), objection_text(objection));
  if (objection == Objection::user) {
    const auto user = hello.affiliation.user_text().substr(0, longest_name);
    add_unique(other_users_, user);
    text += fmt::format(" (that one is run by {})", user);
  }
  add_unique(turned_away_, text);
}

Message JoinListener::answer_to(Caller& caller, const Hello& hello) {
  Message answer = verdict_on(caller, hello);
  const auto signature = sign(own_.token, host_challenge(hello.nonce));
  std::visit(Overloaded{[&](Admit& admit) {
                          admit.signature = signature;
                          caller.admitted = true;
                          caller.channel->set_limit(frame_limits::introduction);
                        },
                        [&](Redirect& redirect) { redirect.signature = signature; },
                        [&](const Refuse& refuse) { note_refusal(caller, hello, refuse.objection); },
                        [](const auto& /*busy*/) {}},
             answer);
  return answer;
}

void JoinListener::dismiss(const Caller& caller) {
  callers_.remove_if([&](const Caller& each) { return &each == &caller; });
}

}  // namespace ddpdoctor
