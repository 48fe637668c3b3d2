#include "collectives/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "system/text/phrases.h"

namespace ddpdoctor {

HostBuffer::HostBuffer(std::size_t length) {
  length = std::max<std::size_t>(length, 1);
  void* start = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "no buffer of " + bytes_text(length));
  ::madvise(start, length, MADV_HUGEPAGE);  // or page faults and TLB misses would be part of the figure
  bytes_ = {static_cast<std::byte*>(start), length};
}

HostBuffer::~HostBuffer() { ::munmap(bytes_.data(), bytes_.size()); }

void HostBuffer::store(std::size_t offset, std::span<const std::byte> source) {
  std::memcpy(bytes_.subspan(offset, source.size()).data(), source.data(), source.size());
}

}  // namespace ddpdoctor
