
// Finds where lines end, for an error's message.

#include <algorithm>
#include <bit>
#include <string>

#include "src/formats/lines/text_source.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

// The parts grow, so that an early error is placed quickly, and errors that are
// found out of order still fall in a recent part.
int64_t LinePartSize(int64_t offset) {
  return static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(offset, 1 << 18, 1 << 23)));
}

// Damage counts as the end of the file.
class LineEndReader : public OffsetNumbers::Reader {
 public:
  LineEndReader(const SourceOp& source, int64_t file, int64_t offset)
      : stream_(source.Info(file), source.options(), source.format(), {},
                *pool_),
        remote_(source.has_urls()) {
    if (offset == 0) return;
    try {
      // From a byte earlier, to know an LF that belongs to a CR.
      stream_.Skip(offset - 1);
      stream_.Read({&previous_, 1});
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss) throw;
      ended_ = true;
    }
  }

  void Read(OffsetNumbers::Part& part) override {
    constexpr int64_t kChunkBytes = int64_t{64} << 10;
    const int64_t size = LinePartSize(part.start.offset);
    std::string chunk(kChunkBytes, '\0');
    for (int64_t at = 0; at < size && !ended_;) {
      const size_t count = stream_.ReadUpToDamage(
          std::span(chunk).first(std::min(kChunkBytes, size - at)));
      ended_ = count == 0;
      const std::string_view text(chunk.data(), count);
      for (size_t i = FindAny(text, 0, '\n', '\r'); i != kNotFound;
           i = FindAny(text, i + 1, '\n', '\r')) {
        if (text[i] != '\n' || (i > 0 ? text[i - 1] : previous_) != '\r')
          part.marks.push_back(static_cast<uint32_t>(at + i));
      }
      if (!ended_) previous_ = text.back();
      at += std::ssize(text);
    }
    if (!ended_) part.end = part.start.offset + size;
  }

  // Not for a URL, whose reader holds megabytes of downloads.
  bool IsWorthKeeping() const override {
    return !ended_ && !stream_.remaining() && !remote_;
  }

 private:
  const std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>(0);
  Stream stream_;
  bool remote_;
  char previous_ = '\0';
  bool ended_ = false;
};

}  // namespace

OffsetNumbers LineNumbers(const SourceOp& source) {
  constexpr size_t kMaxRecent = 24;  // More than a shuffle has lanes.
  return {[&source](const OffsetNumbers::Checkpoint& from) {
            return std::make_unique<LineEndReader>(source, from.file,
                                                   from.offset);
          },
          kMaxRecent};
}

}  // namespace pipeline::internal
