// The codecs that files can be read and written with.

#ifndef PIPELINE_COMPRESSION_H_
#define PIPELINE_COMPRESSION_H_

#include <cstdint>
#include <string_view>

namespace pipeline {

// kAuto looks at a file's content, never at its name. The last three can only
// be read.
enum class Compression : uint8_t {
  kAuto,
  kNone,
  kGzip,
  kZlib,
  kZstd,
  kXz,
  kBzip2,
  kLz4
};

// "auto", "none", "gzip", "zlib", "zstd", "xz", "bzip2" or "lz4".
std::string_view CompressionName(Compression compression);
// The reverse, in either case; "" is kNone. Throws InvalidArgument.
Compression ParseCompression(std::string_view name);

}  // namespace pipeline

#endif  // PIPELINE_COMPRESSION_H_
