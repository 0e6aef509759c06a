// Parts of images in memory.

#ifndef PIPELINE_MEDIA_PIXELS_H_
#define PIPELINE_MEDIA_PIXELS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/resize.h"
#include "pipeline/media.h"
#include "src/base/fail.h"
#include "src/data/buffer_pool.h"

namespace pipeline::internal {

struct Region {
  Interval rows;
  Interval columns;

  static Region All(ImageSize size) {
    return {{0, size.height}, {0, size.width}};
  }
  ImageSize size() const { return {rows.size, columns.size}; }
  bool operator==(const Region&) const = default;
};

// A view of 8-bit pixels.
struct Pixels {
  uint8_t* data = nullptr;
  ImageSize size;
  size_t channels = 0;
  size_t stride = 0;
  Owner owner{};
  bool whole = false;  // The view covers all of its buffer.

  // Not initialised.
  static Pixels Allocate(ImageSize size, size_t channels, BufferPool& pool) {
    const size_t stride = size.width * channels;
    Buffer buffer = pool.Allocate(size.height * stride);
    return {reinterpret_cast<uint8_t*>(buffer.data),
            size,
            channels,
            stride,
            std::move(buffer.owner),
            true};
  }

  // Of memory with no gaps between rows. If that is const, do not write to it.
  static Pixels View(const void* data, ImageSize size, size_t channels) {
    return {static_cast<uint8_t*>(const_cast<void*>(data)), size, channels,
            size.width * channels};
  }

  size_t row_bytes() const { return size.width * channels; }
  uint8_t* row(int64_t y) const { return data + y * stride; }

  Pixels Part(const Region& region) const {
    return {row(region.rows.begin) + region.columns.begin * channels,
            region.size(),
            channels,
            stride,
            owner,
            whole && region.size() == size};
  }

  // `to` has the same size.
  void CopyTo(const Pixels& to) const {
    for (int64_t y = 0; y < size.height; ++y) {
      std::memcpy(to.row(y), row(y), row_bytes());
    }
  }
  // In a buffer of its own.
  Pixels Copy(BufferPool& pool) const {
    Pixels copy = Allocate(size, channels, pool);
    CopyTo(copy);
    return copy;
  }
};

// Throws InvalidArgument, naming `stage`'s option, if `what` is too large.
inline void CheckPixels(const char* what, ImageSize size, int64_t max_pixels,
                        const char* stage) {
  if (size.height <= max_pixels / size.width) return;
  FailArgument(
      "The {} is {} pixels high and {} wide, which is more than the limit of "
      "{} pixels. The option {} of {} raises it.",
      what, size.height, size.width, max_pixels, Option("max_pixels"), stage);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_PIXELS_H_
