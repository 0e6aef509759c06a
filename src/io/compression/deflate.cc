// gzip and zlib. ISA-L inflates fastest; zlib deflates smaller.

#include <isa-l/igzip_lib.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/io/compression/codec.h"

namespace pipeline::internal {
namespace {

// Both libraries count in 32 bits.
constexpr size_t kMaxPerCall = size_t{1} << 30;

int ZlibWindowBits(Compression wrapper) {
  return wrapper == Compression::kGzip ? 16 + MAX_WBITS : MAX_WBITS;
}

// Decodes a frame again from its start, with zlib, after ISA-L has met damage
// in it. It drops the bytes that ISA-L has delivered already.
class ZlibFallback {
 public:
  ZlibFallback(Compression wrapper, size_t given) : given_(given) {
    if (inflateInit2(&stream_, ZlibWindowBits(wrapper)) != Z_OK)
      throw std::bad_alloc();
  }
  ZlibFallback(const ZlibFallback&) = delete;
  ZlibFallback& operator=(const ZlibFallback&) = delete;
  ~ZlibFallback() { inflateEnd(&stream_); }

  Decoder::Step Decode(std::string_view in, std::span<char> out) {
    constexpr size_t kScratchBytes = size_t{32} << 10;
    std::vector<char> scratch(std::min(given_, kScratchBytes));
    const bool passing = given_ > 0;
    const std::span<char> to = passing ? scratch : out;
    stream_.next_in = reinterpret_cast<const Bytef*>(in.data());
    stream_.avail_in = std::min(in.size(), kMaxPerCall);
    stream_.next_out = reinterpret_cast<Bytef*>(to.data());
    stream_.avail_out = std::min(to.size(), kMaxPerCall);
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    Decoder::Step step = {
        .consumed = reinterpret_cast<const char*>(stream_.next_in) - in.data(),
        .produced = static_cast<size_t>(
            reinterpret_cast<char*>(stream_.next_out) - to.data()),
        .frame_ended = status == Z_STREAM_END,
        .error =
            status == Z_DATA_ERROR ? "it holds an impossible code" : nullptr};
    if (!passing || step.produced == 0) return step;
    given_ -= std::exchange(step.produced, 0);
    // A step with no progress would pass for the end of the input.
    return step.consumed == 0 && status == Z_OK ? Decode(in, out) : step;
  }

 private:
  size_t given_;
  z_stream stream_{};
};

class DeflateDecoder : public Decoder {
 public:
  explicit DeflateDecoder(Compression wrapper) : wrapper_(wrapper) {
    StartFrame();
  }

  Step Decode(std::string_view in, std::span<char> out) override {
    const Step step = fallback_ ? fallback_->Decode(in, out) : Inflate(in, out);
    consumed_ += step.consumed;
    produced_ += step.produced;
    if (step.frame_ended) StartFrame();
    return step;
  }

 private:
  Step Inflate(std::string_view in, std::span<char> out) {
    auto* first_in = reinterpret_cast<uint8_t*>(const_cast<char*>(in.data()));
    auto* first_out = reinterpret_cast<uint8_t*>(out.data());
    state_.next_in = first_in;
    state_.avail_in = std::min(in.size(), kMaxPerCall);
    state_.next_out = first_out;
    state_.avail_out = std::min(out.size(), kMaxPerCall);
    const int status = isal_inflate(&state_);
    Step step = {.consumed = state_.next_in - first_in,
                 .produced = static_cast<size_t>(state_.next_out - first_out)};
    switch (status) {
      case ISAL_DECOMP_OK:
        step.frame_ended = state_.block_state == ISAL_BLOCK_FINISH;
        // It reads a word ahead.
        if (step.frame_ended) step.consumed -= state_.read_in_length / 8;
        return step;
      case ISAL_INCORRECT_CHECKSUM:
        step.error = "its checksum does not match";
        return step;
      case ISAL_INVALID_WRAPPER:
      case ISAL_UNSUPPORTED_METHOD:
      case ISAL_NEED_DICT:
        step.error = "a header is not valid";
        return step;
      default:
        // At a bad code, ISA-L counts bytes that it never wrote, and keeps back
        // others. zlib, from the frame's start, gives exactly those before it.
        fallback_.emplace(wrapper_, produced_);
        return consumed_ > 0 ? Step{.consumed = -consumed_}
                             : fallback_->Decode(in, out);
    }
  }

  void StartFrame() {
    isal_inflate_init(&state_);
    state_.crc_flag = wrapper_ == Compression::kGzip ? ISAL_GZIP : ISAL_ZLIB;
    fallback_.reset();
    consumed_ = 0;
    produced_ = 0;
  }

  Compression wrapper_;
  ptrdiff_t consumed_ = 0;  // Both count from the frame's start.
  size_t produced_ = 0;
  std::optional<ZlibFallback> fallback_;
  inflate_state state_;  // NOLINT: large, and set by StartFrame().
};

class DeflateEncoder : public Encoder {
 public:
  // TensorFlow reads every gzip member, but only the first zlib stream.
  explicit DeflateEncoder(Compression wrapper)
      : many_frames_(wrapper == Compression::kGzip) {
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                     ZlibWindowBits(wrapper), 8, Z_DEFAULT_STRATEGY) != Z_OK) {
      Fail(Code::kResourceExhausted, "Out of memory for a zlib compressor.");
    }
  }
  DeflateEncoder(const DeflateEncoder&) = delete;
  DeflateEncoder& operator=(const DeflateEncoder&) = delete;
  ~DeflateEncoder() override { deflateEnd(&stream_); }

  void Encode(std::string_view in, bool last, std::string& out) override {
    for (; in.size() > kMaxPerCall; in.remove_prefix(kMaxPerCall)) {
      Deflate(in.substr(0, kMaxPerCall), Z_NO_FLUSH, out);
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
