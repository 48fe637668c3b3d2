// The NCCL double's network: a real TCP connection between each two ranks.
#pragma once

#include <netinet/in.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ddpdoctor {

struct RankCard {
  int rank = 0;
  int version = 0;
  sockaddr_in address{};
  std::array<char, 64> host{};
  std::array<char, 16> bus_id{};
};

// The first IPv4 interface that NCCL_SOCKET_IFNAME names, or that is not loopback. Nothing where there is none.
std::optional<std::pair<std::string, in_addr>> chosen_interface();

// Listens there, and keeps the socket for join() on rank 0.
sockaddr_in open_root(in_addr address);

class Mesh {
 public:
  // Blocks until all have come. Throws where a connection fails.
  void join(const sockaddr_in& root, RankCard own, int size);

  const std::vector<RankCard>& cards() const { return cards_; }

  // These never block. They throw where the peer has gone.
  void post(int peer, std::string_view message);
  std::optional<std::string> take(int peer);
  bool flush();

 private:
  struct Link {
    int socket = -1;
    std::string outgoing;
    std::size_t sent = 0;
    std::string incoming;
  };

  Link& link(int peer) { return links_.at(static_cast<std::size_t>(peer)); }

  int rank_ = 0;
  std::vector<RankCard> cards_;
  std::vector<Link> links_;
};

}  // namespace ddpdoctor
