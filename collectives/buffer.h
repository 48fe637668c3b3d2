#pragma once

#include <cstddef>
#include <span>

namespace ddpdoctor {

// Memory that a back end can send from and receive into. It may be on a device, so only its own methods touch it.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual std::span<std::byte> bytes() = 0;
  // The length at which a store or load costs little more than its bytes.
  virtual std::size_t best_piece() const { return 16 << 10; }
  virtual void store(std::size_t offset, std::span<const std::byte> source) = 0;
  // Readable until the next call.
  virtual std::span<const std::byte> load(std::size_t offset, std::size_t length) = 0;
};

// Straight from the kernel, so that pages cost nothing until they are touched and all go back when it is dropped.
class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(std::size_t length);
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;
  ~HostBuffer() override;

  std::span<std::byte> bytes() override { return bytes_; }
  void store(std::size_t offset, std::span<const std::byte> source) override;
  std::span<const std::byte> load(std::size_t offset, std::size_t length) override {
    return bytes_.subspan(offset, length);
  }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace ddpdoctor
