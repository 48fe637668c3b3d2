#include "system/network/netlink.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "system/fd.h"

namespace ddpdoctor::netlink {

std::string_view after(std::string_view bytes, std::size_t length) {
  return bytes.substr(std::min<std::size_t>(bytes.size(), NLMSG_ALIGN(length)));
}

std::string attribute(std::uint16_t type, const std::string& value) {
  return bytes_of(rtattr{static_cast<std::uint16_t>(sizeof(rtattr) + value.size()), type}) + value;
}

Attributes attributes_in(std::string_view bytes) {
  Attributes found;
  for (auto header = read_as<rtattr>(bytes); header.rta_len >= sizeof header && header.rta_len <= bytes.size();
       header = read_as<rtattr>(bytes)) {
    found[header.rta_type] = bytes.substr(sizeof header, header.rta_len - sizeof header);
    bytes = after(bytes, header.rta_len);
  }
  return found;
}

// The kernel queues its answer while it takes the request, so reading never has to wait.
void ask_kernel(int protocol, std::uint16_t type, int flags, const std::string& body,
                const std::function<void(std::string_view)>& on_answer) {
  const Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  const auto request = bytes_of(nlmsghdr{.nlmsg_len = static_cast<std::uint32_t>(sizeof(nlmsghdr) + body.size()),
                                         .nlmsg_type = type,
                                         .nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | flags)}) +
                       body;
  if (::send(socket.get(), request.data(), request.size(), 0) < 0) return;
  std::string buffer(1 << 15, '\0');
  for (ssize_t got = 0; (got = ::recv(socket.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    std::string_view rest(buffer.data(), static_cast<std::size_t>(got));
    while (!rest.empty()) {
      const auto header = read_as<nlmsghdr>(rest);
      if (header.nlmsg_type < NLMSG_MIN_TYPE || header.nlmsg_len < sizeof header) return;
      on_answer(rest.substr(sizeof header, header.nlmsg_len - sizeof header));
      rest = after(rest, header.nlmsg_len);
    }
  }
}

}  // namespace ddpdoctor::netlink
