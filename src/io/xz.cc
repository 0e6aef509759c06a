#include <lzma.h>

#include <algorithm>

#include "src/base/fail.h"
#include "src/io/codec.h"

namespace pipeline::internal {
namespace {

// liblzma counts its own state, of about 64 KiB, with the dictionary.
constexpr uint64_t kXzStateBytes = uint64_t{128} << 10;

class XzDecoder : public Decoder {
 public:
  explicit XzDecoder(int64_t max_window_bytes)
      : max_memory_(max_window_bytes + kXzStateBytes) {}
  XzDecoder(const XzDecoder&) = delete;
  XzDecoder& operator=(const XzDecoder&) = delete;
  ~XzDecoder() override { lzma_end(&stream_); }

  Step Decode(std::string_view in, std::span<char> out) override {
    if (!in_stream_) {
      // Zeros may lie between streams, in fours. They count as an empty frame.
      const size_t zeros = std::min(in.find_first_not_of('\0'), in.size());
      if (zeros >= 4) {
        return {.consumed = static_cast<ptrdiff_t>(zeros / 4 * 4),
                .frame_ended = true};
      }
      CheckMemory(lzma_stream_decoder(&stream_, max_memory_, 0));
    }
    stream_.next_in = reinterpret_cast<const uint8_t*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<uint8_t*>(out.data());
    stream_.avail_out = out.size();
    const lzma_ret result = lzma_code(&stream_, LZMA_RUN);
    CheckMemory(result);
    in_stream_ = result != LZMA_STREAM_END;
    return {.consumed = static_cast<ptrdiff_t>(in.size() - stream_.avail_in),
            .produced = out.size() - stream_.avail_out,
            .frame_ended = !in_stream_,
            .error = ErrorOf(result),
            .refused_memory =
                result == LZMA_MEMLIMIT_ERROR ? lzma_memusage(&stream_) : 0};
  }

 private:
  static void CheckMemory(lzma_ret result) {
    if (result == LZMA_MEM_ERROR)
      Fail(Code::kResourceExhausted, "Out of memory for an xz dictionary.");
  }

  static const char* ErrorOf(lzma_ret result) {
    switch (result) {
      case LZMA_OK:
      case LZMA_STREAM_END:
      case LZMA_BUF_ERROR:  // No progress, which the caller notices.
      case LZMA_MEMLIMIT_ERROR:
        return nullptr;
      case LZMA_FORMAT_ERROR:
        return "no stream begins there";
      case LZMA_OPTIONS_ERROR:
        return "a header has unknown options";
      default:
        return "the data is invalid, or a checksum is wrong";
    }
  }

  uint64_t max_memory_;
  lzma_stream stream_{};
  bool in_stream_ = false;
};

}  // namespace

std::unique_ptr<Decoder> MakeXzDecoder(int64_t max_window_bytes) {
  return std::make_unique<XzDecoder>(max_window_bytes);
}

}  // namespace pipeline::internal
