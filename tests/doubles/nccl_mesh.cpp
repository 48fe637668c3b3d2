#include "tests/doubles/nccl_mesh.h"

#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "tests/doubles/knobs.h"

namespace ddpdoctor {
namespace {

int root_socket = -1;

void require(bool holds) {
  if (!holds) throw std::runtime_error(std::string("socket call failed: ") + std::strerror(errno));
}

int listen_at(sockaddr_in& address) {
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  socklen_t length = sizeof address;
  auto* raw = reinterpret_cast<sockaddr*>(&address);
  require(::bind(listener, raw, length) == 0 && ::listen(listener, 128) == 0 &&
          ::getsockname(listener, raw, &length) == 0);
  return listener;
}

int dial(const sockaddr_in& address, const RankCard& own) {
  const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
  require(::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  require(::send(socket, &own, sizeof own, MSG_NOSIGNAL) > 0);
  return socket;
}

std::pair<int, RankCard> answer(int listener) {
  const int socket = ::accept(listener, nullptr, nullptr);
  RankCard card;
  require(::recv(socket, &card, sizeof card, MSG_WAITALL) == sizeof card);
  return {socket, card};
}

}  // namespace

std::optional<std::pair<std::string, in_addr>> chosen_interface() {
  auto wanted = variable("NCCL_SOCKET_IFNAME");
  if (wanted.starts_with('=')) wanted.erase(0, 1);
  ifaddrs* first = nullptr;
  ::getifaddrs(&first);
  std::optional<std::pair<std::string, in_addr>> chosen;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string name = entry->ifa_name;
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET || !name.starts_with(wanted)) continue;
    if (!chosen || chosen->first == "lo")
      chosen = {name, reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr};
  }
  ::freeifaddrs(first);
  return chosen;
}

sockaddr_in open_root(in_addr address) {
  sockaddr_in root{.sin_family = AF_INET, .sin_addr = address};
  root_socket = listen_at(root);
  return root;
}

void Mesh::join(const sockaddr_in& root, RankCard own, int size) {
  rank_ = own.rank;
  cards_.resize(static_cast<std::size_t>(size));
  links_.resize(cards_.size());
  const auto all_cards = cards_.size() * sizeof(RankCard);
  const int listener = rank_ == 0 ? root_socket : listen_at(own.address);
  cards_.front() = own;
  if (rank_ != 0) {
    link(0).socket = dial(root, own);
    require(std::cmp_equal(::recv(link(0).socket, cards_.data(), all_cards, MSG_WAITALL), all_cards));
  }
  for (int peer = 1; peer < rank_; ++peer)
    link(peer).socket = dial(cards_[static_cast<std::size_t>(peer)].address, own);
  for (int later = rank_ + 1; later < size; ++later) {
    const auto [socket, card] = answer(listener);
    link(card.rank).socket = socket;
    cards_.at(static_cast<std::size_t>(card.rank)) = card;
  }
  for (int peer = 0; peer < size; ++peer) {
    const int on = 1;
    ::setsockopt(link(peer).socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (rank_ == 0 && peer != 0) require(::send(link(peer).socket, cards_.data(), all_cards, MSG_NOSIGNAL) > 0);
  }
}

void Mesh::post(int peer, std::string_view message) {
  const auto length = message.size();
  auto& queue = peer == rank_ ? link(peer).incoming : link(peer).outgoing;
  queue.append(reinterpret_cast<const char*>(&length), sizeof length).append(message);
}

bool Mesh::flush() {
  bool is_done = true;
  for (auto& [socket, outgoing, sent, incoming] : links_) {
    if (outgoing.empty()) continue;
    const auto count = ::send(socket, &outgoing[sent], outgoing.size() - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    require(count > 0 || errno == EAGAIN);
    sent += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    if (sent == outgoing.size()) outgoing.resize(sent = 0);
    is_done = is_done && outgoing.empty();
  }
  return is_done;
}

std::optional<std::string> Mesh::take(int peer) {
  auto& incoming = link(peer).incoming;
  for (std::array<char, 1 << 16> piece;;) {
    std::size_t length = 0;
    const auto has_length = incoming.copy(reinterpret_cast<char*>(&length), sizeof length) == sizeof length;
    if (has_length && incoming.size() >= sizeof length + length) {
      auto message = incoming.substr(sizeof length, length);
      incoming.erase(0, sizeof length + length);
      return message;
    }
    if (peer == rank_) return std::nullopt;
    const auto count = ::recv(link(peer).socket, piece.data(), piece.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    require(count > 0);
    incoming.append(piece.data(), static_cast<std::size_t>(count));
  }
}

}  // namespace ddpdoctor
