#include <bzlib.h>

#include <algorithm>
#include <climits>
#include <string>

#include "src/base/fail.h"
#include "src/io/compression/codec.h"

namespace pipeline::internal {
namespace {

// One wrong bit scrambles a whole block, and its checksum shows that only at
// its end. So each block is held until it has been checked. It usually has 900
// kB. One with long runs of a byte can have 46 MB, and is held a part at a
// time.
class Bzip2Decoder : public Decoder {
 public:
  Bzip2Decoder() = default;
  Bzip2Decoder(const Bzip2Decoder&) = delete;
  Bzip2Decoder& operator=(const Bzip2Decoder&) = delete;
  ~Bzip2Decoder() override { EndStream(); }

  Step Decode(std::string_view in, std::span<char> out) override {
    Step step;
    if (held_.empty()) {
      if (!in_stream_) CheckMemory(BZ2_bzDecompressInit(&stream_, 0, 0));
      in_stream_ = true;
      int result = TakeInput(in, step.consumed);
      if (result == BZ_OK) result = HoldBlock();
      CheckMemory(result);
      if (result == BZ_STREAM_END) {
        EndStream();
      } else if (result != BZ_OK) {
        step.error = result == BZ_DATA_ERROR_MAGIC
                         ? "no stream begins there"
                         : "the data is invalid, or a checksum is wrong";
      }
    }
    step.produced = held_.copy(out.data(), out.size());
    held_.remove_prefix(step.produced);
    step.frame_ended = !in_stream_;
    return step;
  }

 private:
  static void CheckMemory(int result) {
    if (result == BZ_MEM_ERROR)
      Fail(Code::kResourceExhausted, "Out of memory for a bzip2 block.");
  }

  // With no room for output, libbz2 stops once it has read one block.
  int TakeInput(std::string_view in, ptrdiff_t& consumed) {
    stream_.next_in = const_cast<char*>(in.data());
    stream_.avail_in = std::min<size_t>(in.size(), UINT_MAX);
    stream_.avail_out = 0;
    const int result = BZ2_bzDecompress(&stream_);
    consumed = stream_.next_in - in.data();
    return result;
  }

  // With no input, it gives that block, if it is all there, and no more.
  int HoldBlock() {
    constexpr size_t kFirstBytes = size_t{64} << 10;
    constexpr size_t kMaxBytes = size_t{4} << 20;
    stream_.avail_in = 0;
    size_t size = 0;
    do {
      if (size == block_.size()) block_.resize(std::max(2 * size, kFirstBytes));
      stream_.next_out = block_.data() + size;
      stream_.avail_out = block_.size() - size;
      const int result = BZ2_bzDecompress(&stream_);
      if (result != BZ_OK) return result;
      size = block_.size() - stream_.avail_out;
    } while (size == block_.size() && size < kMaxBytes);
    held_ = {block_.data(), size};
    return BZ_OK;
  }

  void EndStream() {
    if (in_stream_) BZ2_bzDecompressEnd(&stream_);
    in_stream_ = false;
  }

  bz_stream stream_{};
  bool in_stream_ = false;
  std::string block_;
  std::string_view held_;  // The part of `block_` that is yet to be given.
};

}  // namespace

std::unique_ptr<Decoder> MakeBzip2Decoder() {
  return std::make_unique<Bzip2Decoder>();
}

}  // namespace pipeline::internal
