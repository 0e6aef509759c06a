// Compression, one frame at a time: a gzip member, zlib stream or zstd frame.

#ifndef PIPELINE_IO_CODEC_H_
#define PIPELINE_IO_CODEC_H_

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

// Null for Compression::kNone.
std::unique_ptr<Decoder> MakeDecoder(Compression compression);
std::unique_ptr<Encoder> MakeEncoder(Compression compression);

// How a gzip member and a zstd frame begin. gzip's third byte names its method.
inline constexpr std::string_view kGzipMagic = "\x1f\x8b\x08";
inline constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";

// How much of a file ChooseCompression() wants to see.
inline constexpr size_t kHeadBytes = 4096;

// The codec of a file that begins with `head`, whose SniffFile() is `type`.
// Throws DataLoss, naming the real one, if that is not the one `asked` for.
Compression ChooseCompression(Compression asked, std::string_view head,
                              const FileType& type, const Format& format);

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_CODEC_H_
