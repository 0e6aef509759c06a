#include <lzma.h>

#include <algorithm>
#include <array>
#include <utility>

#include "src/base/fail.h"
#include "src/io/compression/codec.h"

namespace pipeline::internal {
namespace {

// liblzma counts its own state, of about 64 KiB, with the dictionary.
constexpr uint64_t kXzStateBytes = uint64_t{128} << 10;

// liblzma finds some damage only when a call ends, so how much it gives before
// the error depends on the sizes of its buffers. Here those are fixed, so that
// the memory budget cannot change the records.
class XzDecoder : public Decoder {
 public:
  explicit XzDecoder(int64_t max_window_bytes)
      : max_memory_(max_window_bytes + kXzStateBytes) {}
  XzDecoder(const XzDecoder&) = delete;
  XzDecoder& operator=(const XzDecoder&) = delete;
  ~XzDecoder() override { lzma_end(&stream_); }

  Step Decode(std::string_view in, std::span<char> out) override {
    if (result_ == LZMA_STREAM_END && held_.empty()) {
      // Zeros may lie between streams, in fours. They count as an empty frame.
      const size_t zeros = std::min(in.find_first_not_of('\0'), in.size());
      if (zeros >= 4) {
        return {.consumed = static_cast<ptrdiff_t>(zeros / 4 * 4),
                .frame_ended = true};
      }
      CheckMemory(result_ = lzma_stream_decoder(&stream_, max_memory_, 0));
      may_have_output_ = false;
    }
    Step step;
    while (held_.empty() && result_ == LZMA_OK) {
      if (stream_.avail_in == 0 && !may_have_output_ &&
          !FillInput(in, step.consumed))
        break;
      HoldOutput();
    }
    step.produced = held_.copy(out.data(), out.size());
    held_.remove_prefix(step.produced);
    if (!held_.empty() || result_ == LZMA_OK) return step;

    step.consumed -= static_cast<ptrdiff_t>(std::exchange(stream_.avail_in, 0));
    if (result_ == LZMA_STREAM_END) {
      step.frame_ended = true;
    } else if (result_ == LZMA_MEMLIMIT_ERROR) {
      step.refused_memory = lzma_memusage(&stream_);
    } else {
      step.error = ErrorOf(result_);
    }
    return step;
  }

 private:
  // False if it needs more. `in` is empty only at the end of the file.
  bool FillInput(std::string_view in, ptrdiff_t& consumed) {
    const size_t count =
        in.copy(input_.data() + filled_, input_.size() - filled_, consumed);
    consumed += static_cast<ptrdiff_t>(count);
    filled_ += count;
    if (filled_ == 0 || (filled_ < input_.size() && !in.empty())) return false;
    stream_.next_in = reinterpret_cast<const uint8_t*>(input_.data());
    stream_.avail_in = std::exchange(filled_, 0);
    return true;
  }

  void HoldOutput() {
    stream_.next_out = reinterpret_cast<uint8_t*>(output_.data());
    stream_.avail_out = output_.size();
    CheckMemory(result_ = lzma_code(&stream_, LZMA_RUN));
    // That is only a lack of progress, which the caller notices.
    if (result_ == LZMA_BUF_ERROR) result_ = LZMA_OK;
    held_ = {output_.data(), output_.size() - stream_.avail_out};
    may_have_output_ = stream_.avail_out == 0;
  }

  static void CheckMemory(lzma_ret result) {
    if (result == LZMA_MEM_ERROR)
      Fail(Code::kResourceExhausted, "Out of memory for an xz dictionary.");
  }

  static const char* ErrorOf(lzma_ret result) {
    switch (result) {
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
  lzma_ret result_ = LZMA_STREAM_END;  // Of the latest call.
  bool may_have_output_ = false;
  std::array<char, size_t{4} << 10> input_{};
  size_t filled_ = 0;  // Of `input_`, while it is being filled.
  std::array<char, size_t{32} << 10> output_{};
  std::string_view held_;  // The part of `output_` that is yet to be given.
};

}  // namespace

std::unique_ptr<Decoder> MakeXzDecoder(int64_t max_window_bytes) {
  return std::make_unique<XzDecoder>(max_window_bytes);
}

}  // namespace pipeline::internal
