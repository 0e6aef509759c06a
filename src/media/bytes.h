// Looking into the headers of media files.

#ifndef PIPELINE_MEDIA_BYTES_H_
#define PIPELINE_MEDIA_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace pipeline::internal {

enum class ByteOrder : uint8_t { kLittle, kBig };

// Empty if `at` is beyond the end.
inline std::string_view BytesAt(std::string_view bytes, uint64_t at,
                                uint64_t size = std::string_view::npos) {
  return at <= bytes.size() ? bytes.substr(at, size) : std::string_view();
}

// The unsigned number of `size` bytes, or 0 if they are not all there.
uint64_t NumberAt(std::string_view bytes, uint64_t at, size_t size,
                  ByteOrder order = ByteOrder::kLittle);

struct RiffChunk {
  std::string_view rest;  // From its contents to the end of the file.
  uint64_t size = 0;      // As declared.
};

// The first chunk of that name in a WAV or WebP file.
std::optional<RiffChunk> FindRiffChunk(std::string_view bytes,
                                       std::string_view name);

// For bytes that are none of the `expected` formats: says what they look like.
[[noreturn]] void FailUnknownFormat(std::string_view bytes,
                                    std::string_view expected);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_BYTES_H_
