// gzip and zlib. ISA-L inflates fastest; zlib deflates smaller.

#include <isa-l/igzip_lib.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "src/core/fail.h"
#include "src/io/codec.h"

namespace pipeline::internal {
namespace {

// Both libraries count in 32 bits.
constexpr size_t kMostPerCall = size_t{1} << 30;

class DeflateDecoder : public Decoder {
 public:
  explicit DeflateDecoder(Compression wrapper)
      : flag_(wrapper == Compression::kGzip ? ISAL_GZIP : ISAL_ZLIB) {
    StartFrame();
  }

  Step Decode(std::string_view in, std::span<char> out) override {
    if (error_ != nullptr) return Salvage(out);
    auto* first_in = reinterpret_cast<uint8_t*>(const_cast<char*>(in.data()));
    auto* first_out = reinterpret_cast<uint8_t*>(out.data());
    state_.next_in = first_in;
    state_.avail_in = std::min(in.size(), kMostPerCall);
    state_.next_out = first_out;
    state_.avail_out = std::min(out.size(), kMostPerCall);
    const int status = isal_inflate(&state_);
    Step step = {.consumed = state_.next_in - first_in,
                 .produced = static_cast<size_t>(state_.next_out - first_out)};
    if (status != ISAL_DECOMP_OK) {
      error_ = Explain(status);
      if (step.produced == 0) return Salvage(out);
    } else if (state_.block_state == ISAL_BLOCK_FINISH) {
      step.frame_ended = true;
      step.consumed -= state_.read_in_length / 8;  // It reads a word ahead.
      StartFrame();
    }
    return step;
  }

 private:
  // ISA-L decodes ahead into a buffer of its own, so after an error it may hold
  // good bytes that did not fit the output.
  Step Salvage(std::span<char> out) {
    const int32_t held = state_.tmp_out_valid - state_.tmp_out_processed;
    if (held <= 0) return {.error = error_};
    const size_t count = std::min<size_t>(held, out.size());
    std::memcpy(out.data(), &state_.tmp_out_buffer[state_.tmp_out_processed],
                count);
    state_.tmp_out_processed += static_cast<int32_t>(count);
    return {.produced = count};
  }

  void StartFrame() {
    isal_inflate_init(&state_);
    state_.crc_flag = flag_;
  }

  static const char* Explain(int status) {
    switch (status) {
      case ISAL_INCORRECT_CHECKSUM:
        return "its checksum does not match";
      case ISAL_INVALID_WRAPPER:
      case ISAL_UNSUPPORTED_METHOD:
      case ISAL_NEED_DICT:
        return "a header is not valid";
      default:
        return "it holds an impossible code";
    }
  }

  uint32_t flag_;
  const char* error_ = nullptr;
  inflate_state state_;  // NOLINT: large, and set by StartFrame().
};

class DeflateEncoder : public Encoder {
 public:
  // TensorFlow reads every gzip member, but only the first zlib stream.
  explicit DeflateEncoder(Compression wrapper)
      : many_frames_(wrapper == Compression::kGzip) {
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                     many_frames_ ? 16 + MAX_WBITS : MAX_WBITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      Fail(Code::kResourceExhausted, "Out of memory for a zlib compressor.");
    }
  }
  DeflateEncoder(const DeflateEncoder&) = delete;
  DeflateEncoder& operator=(const DeflateEncoder&) = delete;
  ~DeflateEncoder() override { deflateEnd(&stream_); }

  void Encode(std::string_view in, bool last, std::string& out) override {
    for (; in.size() > kMostPerCall; in.remove_prefix(kMostPerCall)) {
      Deflate(in.substr(0, kMostPerCall), Z_NO_FLUSH, out);
    }
    Deflate(in, many_frames_ || last ? Z_FINISH : Z_NO_FLUSH, out);
    if (many_frames_) deflateReset(&stream_);
  }

 private:
  void Deflate(std::string_view in, int flush, std::string& out) {
    constexpr size_t kStep = size_t{64} << 10;
    stream_.next_in = reinterpret_cast<const uint8_t*>(in.data());
    stream_.avail_in = in.size();
    do {
      out.resize(out.size() + kStep);
      stream_.next_out = reinterpret_cast<uint8_t*>(&out[out.size() - kStep]);
      stream_.avail_out = kStep;
      if (deflate(&stream_, flush) == Z_STREAM_ERROR) {
        Fail(Code::kInternal, "The zlib compressor's state is inconsistent.");
      }
      out.resize(out.size() - stream_.avail_out);
    } while (stream_.avail_out == 0);
  }

  bool many_frames_;
  z_stream stream_{};
};

}  // namespace

std::unique_ptr<Decoder> MakeDeflateDecoder(Compression wrapper) {
  return std::make_unique<DeflateDecoder>(wrapper);
}

std::unique_ptr<Encoder> MakeDeflateEncoder(Compression wrapper) {
  return std::make_unique<DeflateEncoder>(wrapper);
}

}  // namespace pipeline::internal
