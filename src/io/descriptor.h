// Owns a file descriptor, which may be -1. Failures leave their cause in errno.

#ifndef PIPELINE_IO_DESCRIPTOR_H_
#define PIPELINE_IO_DESCRIPTOR_H_

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <span>
#include <string_view>

namespace pipeline::internal {

// How many descriptors the process may have open.
inline int64_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

  bool ReadAll(int64_t offset, std::span<char> out) const {
    return Repeat(pread, offset, out);
  }
  bool WriteAll(int64_t offset, std::string_view bytes) const {
    return Repeat(pwrite, offset, std::span(bytes));
  }

 private:
  template <typename Call, typename Byte>
  bool Repeat(Call call, int64_t offset, std::span<Byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = call(number_, bytes.data(), bytes.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      offset += count;
      bytes = bytes.subspan(count);
    }
    return true;
  }

  int number_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_DESCRIPTOR_H_
