// Compression, one frame at a time: a gzip member, a zstd or lz4 frame, or a
// zlib, xz or bzip2 stream.

#ifndef PIPELINE_IO_COMPRESSION_CODEC_H_
#define PIPELINE_IO_COMPRESSION_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/compression.h"
#include "pipeline/format.h"

namespace pipeline::internal {

class Decoder {
 public:
  struct Step {
    // Negative if the frame ended in an earlier call's input, or is to be read
    // again from its start.
    ptrdiff_t consumed = 0;
    size_t produced = 0;  // These bytes are valid even after an error.
    bool frame_ended = false;
    const char* error = nullptr;
    // If going on would be over the decoder's limit: the memory that it needs.
    // Every later step then says the same.
    uint64_t refused_memory = 0;
  };

  virtual ~Decoder() = default;
  // A step with no progress needs more input. After a frame's end, the next
  // step starts another.
  virtual Step Decode(std::string_view in, std::span<char> out) = 0;
  // The size of the window that this frame's header asks for, or 0 if the
  // codec's window is fixed.
  virtual uint64_t WindowBytes(std::string_view /*frame*/) const { return 0; }
};

class Encoder {
 public:
  virtual ~Encoder() = default;
  // Appends to `out`. Each call makes a frame, if other readers of the codec
  // accept several; otherwise the `last` call ends the only one.
  virtual void Encode(std::string_view in, bool last, std::string& out) = 0;
};

std::unique_ptr<Decoder> MakeDeflateDecoder(Compression wrapper);
std::unique_ptr<Encoder> MakeDeflateEncoder(Compression wrapper);
std::unique_ptr<Decoder> MakeZstdDecoder();
std::unique_ptr<Encoder> MakeZstdEncoder();
std::unique_ptr<Decoder> MakeXzDecoder(int64_t max_window_bytes);
std::unique_ptr<Decoder> MakeBzip2Decoder();
std::unique_ptr<Decoder> MakeLz4Decoder();

// Null for Compression::kNone.
std::unique_ptr<Decoder> MakeDecoder(Compression compression,
                                     int64_t max_window_bytes = INT64_MAX);
std::unique_ptr<Encoder> MakeEncoder(Compression compression);

// How frames begin. gzip's third byte names its method.
inline constexpr std::string_view kGzipMagic = "\x1f\x8b\x08";
inline constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
inline constexpr std::string_view kXzMagic = "\xfd\x37\x7a\x58\x5a";
inline constexpr std::string_view kLz4Magic = "\x04\x22\x4d\x18";
// With any level for the '?', before a block or before the end of the stream.
inline constexpr std::string_view kBzip2Magic = "BZh?1AY&SY";
inline constexpr std::string_view kEmptyBzip2Magic =
    "BZh?\x17\x72\x45\x38\x50\x90";

// How much of a file ChooseCompression() wants to see.
inline constexpr size_t kHeadBytes = 4096;

// The codec of a file that begins with `head`, whose SniffFile() is `type`.
// Throws DataLoss, naming the real one, if that is not the one `asked` for.
Compression ChooseCompression(Compression asked, std::string_view head,
                              const FileType& type, const Format& format);

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_COMPRESSION_CODEC_H_
