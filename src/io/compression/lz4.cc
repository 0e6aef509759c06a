#include <lz4frame.h>

#include <algorithm>

#include "src/base/fail.h"
#include "src/io/compression/codec.h"

namespace pipeline::internal {
namespace {

// Its memory is bounded by the format: two blocks of at most 4 MiB.
class Lz4Decoder : public Decoder {
 public:
  Lz4Decoder() {
    LZ4F_dctx* context = nullptr;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
      Fail(Code::kResourceExhausted, "Out of memory for an lz4 context.");
    context_.reset(context);
  }

  // On an error, lz4 does not say how much the same call produced. So no call
  // goes from a block's data on to a checksum or a header: those are given one
  // byte at a time, and not while earlier output may be waiting.
  Step Decode(std::string_view in, std::span<char> out) override {
    constexpr size_t kAfterBlock = 12;  // The most that a hint counts for them.
    const size_t allowed = flushing_               ? 0
                           : wanted_ > kAfterBlock ? wanted_ - kAfterBlock
                                                   : 1;
    size_t consumed = std::min(in.size(), allowed);
    size_t produced = out.size();
    const size_t hint = LZ4F_decompress(context_.get(), out.data(), &produced,
                                        in.data(), &consumed, nullptr);
    if (LZ4F_isError(hint) != 0) return {.error = ErrorOf(hint)};
    const bool was_flushing = flushing_;
    flushing_ = hint != 0 && produced == out.size();
    wanted_ = hint;
    if (was_flushing && produced == 0 && hint != 0) return Decode(in, out);
    return {.consumed = static_cast<ptrdiff_t>(consumed),
            .produced = produced,
            .frame_ended = hint == 0};
  }

 private:
  // Only the errors' names are in lz4's stable API.
  static const char* ErrorOf(size_t code) {
    const std::string_view name = LZ4F_getErrorName(code);
    if (name == "ERROR_allocation_failed")
      Fail(Code::kResourceExhausted, "Out of memory for an lz4 block.");
    if (name == "ERROR_frameType_unknown") return "no frame begins there";
    return name.ends_with("Checksum_invalid") ? "a checksum is wrong"
                                              : "the data is invalid";
  }

  std::unique_ptr<LZ4F_dctx, size_t (*)(LZ4F_dctx*)> context_{
      nullptr, LZ4F_freeDecompressionContext};
  size_t wanted_ = 0;
  bool flushing_ = false;
};

}  // namespace

std::unique_ptr<Decoder> MakeLz4Decoder() {
  return std::make_unique<Lz4Decoder>();
}

}  // namespace pipeline::internal
