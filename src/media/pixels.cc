#include "src/media/pixels.h"

#include <cstring>
#include <utility>

namespace pipeline::internal {

Pixels Pixels::Allocate(ImageSize size, size_t channels, BufferPool& pool) {
  const size_t stride = size.width * channels;
  Buffer buffer = pool.Allocate(size.height * stride);
  return {reinterpret_cast<uint8_t*>(buffer.data),
          size,
          channels,
          stride,
          std::move(buffer.owner),
          true};
}

Pixels Pixels::Part(const Region& region) const {
  return {row(region.rows.begin) + region.columns.begin * channels,
          region.size(),
          channels,
          stride,
          owner,
          whole && region.size() == size};
}

void Pixels::CopyTo(const Pixels& to) const {
  for (int64_t y = 0; y < size.height; ++y) {
    std::memcpy(to.row(y), row(y), row_bytes());
  }
}

}  // namespace pipeline::internal
