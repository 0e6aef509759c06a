#include <zstd.h>

#include <algorithm>
#include <cstring>

#include "src/base/fail.h"
#include "src/io/compression/codec.h"

namespace pipeline::internal {
namespace {

template <typename Context>
Context* CheckCreated(Context* context) {
  if (context == nullptr) {
    Fail(Code::kResourceExhausted, "Out of memory for a zstd context.");
  }
  return context;
}

class ZstdDecoder : public Decoder {
 public:
  ZstdDecoder() {
    // Accepts what `zstd --long=31` writes. A window is never larger than the
    // frame, and its pages are touched only as they are used.
    ZSTD_DCtx_setParameter(
        context_.get(), ZSTD_d_windowLogMax,
        ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  // On an error, zstd does not say how much the same call produced. So a call
  // gets at most one block, without the next one's header, and none at all
  // while earlier output may be waiting.
  Step Decode(std::string_view in, std::span<char> out) override {
    constexpr size_t kBlockHeader = 3;
    size_t allowed = wanted_ > kBlockHeader ? wanted_ - kBlockHeader : wanted_;
    if (flushing_) allowed = 0;
    ZSTD_inBuffer from = {in.data(), std::min(in.size(), allowed), 0};
    ZSTD_outBuffer to = {out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(result) != 0) return {.error = ZSTD_getErrorName(result)};
    const bool was_flushing = flushing_;
    flushing_ = result != 0 && to.pos == to.size;
    wanted_ = std::max<size_t>(result, 1);
    if (was_flushing && to.pos == 0 && result != 0) return Decode(in, out);
    return {.consumed = static_cast<ptrdiff_t>(from.pos),
            .produced = to.pos,
            .frame_ended = result == 0};
  }

  // RFC 8878, 3.1.1.1. zstd's own reader of headers is not in its stable API.
  uint64_t WindowBytes(std::string_view frame) const override {
    if (frame.size() < 6 || !frame.starts_with(kZstdMagic)) return 0;
    const auto flags = static_cast<uint8_t>(frame[4]);
    const bool single_segment = (flags & 0x20) != 0;
    if (!single_segment) {
      const auto window = static_cast<uint8_t>(frame[5]);
      const uint64_t eighth = uint64_t{1} << (7 + (window >> 3));
      return eighth * (8 + (window & 7));
    }
    // The window is the content, whose size follows a dictionary's number.
    const size_t at = 5 + ((size_t{1} << (flags & 3)) >> 1);
    const size_t width = size_t{1} << (flags >> 6);
    if (frame.size() < at + width) return 0;
    uint64_t content = 0;
    std::memcpy(&content, frame.data() + at, width);
    return width == 2 ? content + 256 : content;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{
      CheckCreated(ZSTD_createDCtx()), ZSTD_freeDCtx};
  size_t wanted_ = 1;
  bool flushing_ = false;
};

class ZstdEncoder : public Encoder {
 public:
  void Encode(std::string_view in, bool /*last*/, std::string& out) override {
    const size_t start = out.size();
    out.resize(start + ZSTD_compressBound(in.size()));
    const size_t size =
        ZSTD_compressCCtx(context_.get(), &out[start], out.size() - start,
                          in.data(), in.size(), ZSTD_CLEVEL_DEFAULT);
    if (ZSTD_isError(size) != 0) {
      Fail(Code::kInternal, "zstd failed: {}.", ZSTD_getErrorName(size));
    }
    out.resize(start + size);
  }

 private:
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context_{
      CheckCreated(ZSTD_createCCtx()), ZSTD_freeCCtx};
};

}  // namespace

std::unique_ptr<Decoder> MakeZstdDecoder() {
  return std::make_unique<ZstdDecoder>();
}

std::unique_ptr<Encoder> MakeZstdEncoder() {
  return std::make_unique<ZstdEncoder>();
}

}  // namespace pipeline::internal
