#include "src/formats/lines/line_numbers.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <string>
#include <vector>

#include "src/readers/source.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

constexpr size_t kMaxRecentParts = 24;  // More than a shuffle has lanes.

// The parts grow, so that an early error is placed quickly, and errors that are
// found out of order still fall in a recent part.
int64_t LinePartSize(int64_t offset) {
  return static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(offset, 1 << 18, 1 << 23)));
}

}  // namespace

struct LineNumbers::Part {
  int64_t file = 0;
  int64_t begin = 0;
  int64_t lines_before = 0;
  std::vector<uint32_t> line_ends{};  // From `begin`.
};

// Goes through a file a part at a time. Damage ends it.
class LineNumbers::Counter {
 public:
  Counter(const SourceOp& source, int64_t file, int64_t offset, int64_t lines)
      : stream_(source.Info(file), source.options(), source.format(), {},
                *pool_),
        file_(file),
        offset_(offset),
        lines_(lines) {
    if (offset == 0) return;
    // From a byte earlier, to know an LF that belongs to a CR.
    Tolerating([&] { stream_.Skip(offset - 1); });
    Tolerating([&] { stream_.Read({&previous_, 1}); });
  }

  Part Next() {
    constexpr int64_t kChunkBytes = int64_t{64} << 10;
    Part part = {file_, offset_, lines_};
    const int64_t size = LinePartSize(offset_);
    std::string chunk(kChunkBytes, '\0');
    for (int64_t at = 0; at < size && !ended_;) {
      size_t count = 0;
      Tolerating([&] {
        count = stream_.Read(
            std::span(chunk).first(std::min(kChunkBytes, size - at)));
      });
      ended_ = count == 0;
      const std::string_view text(chunk.data(), count);
      for (size_t i = FindAny(text, 0, '\n', '\r'); i != kNotFound;
           i = FindAny(text, i + 1, '\n', '\r')) {
        if (text[i] != '\n' || (i > 0 ? text[i - 1] : previous_) != '\r')
          part.line_ends.push_back(static_cast<uint32_t>(at + i));
      }
      if (!ended_) previous_ = text.back();
      at += std::ssize(text);
    }
    offset_ += size;
    lines_ += std::ssize(part.line_ends);
    return part;
  }

  int64_t file() const { return file_; }
  int64_t offset() const { return offset_; }
  int64_t lines() const { return lines_; }
  // A URL's reader belongs to a pass, and so cannot be kept.
  bool IsWorthKeeping(const SourceOp& source) const {
    return !ended_ && !stream_.remaining() && !source.has_urls();
  }

 private:
  template <typename Work>
  void Tolerating(const Work& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss) throw;
      ended_ = true;
    }
  }

  const std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>(0);
  Stream stream_;
  int64_t file_;
  int64_t offset_;
  int64_t lines_;
  char previous_ = '\0';
  bool ended_ = false;
};

int64_t LineNumbers::Before(int64_t file, int64_t offset) {
  const std::shared_ptr<const Part> part = PartAround(file, offset);
  const std::vector<uint32_t>& ends = part->line_ends;
  return part->lines_before +
         (std::lower_bound(ends.begin(), ends.end(), offset - part->begin) -
          ends.begin());
}

std::shared_ptr<LineNumbers::Counter> LineNumbers::TakeCounter(int64_t file,
                                                               int64_t offset) {
  std::unique_lock lock(mutex_);
  const auto paused =
      std::find_if(paused_.begin(), paused_.end(), [&](const auto& counter) {
        return counter->file() == file && counter->offset() <= offset;
      });
  if (paused != paused_.end()) {
    std::shared_ptr<Counter> counter = std::move(*paused);
    paused_.erase(paused);
    return counter;
  }
  lines_before_[{file, 0}] = 0;
  const auto [place, lines] =
      *std::prev(lines_before_.upper_bound({file, offset}));
  lock.unlock();
  return std::make_shared<Counter>(*source_, file, place.second, lines);
}

std::shared_ptr<const LineNumbers::Part> LineNumbers::PartAround(
    int64_t file, int64_t offset) {
  const int64_t begin = offset - offset % LinePartSize(offset);
  {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<const Part>& part : recent_) {
      if (part->file == file && part->begin == begin) return part;
    }
  }
  const std::shared_ptr<Counter> counter = TakeCounter(file, begin);
  while (true) {
    auto part = std::make_shared<const Part>(counter->Next());
    const std::lock_guard lock(mutex_);
    lines_before_[{file, counter->offset()}] = counter->lines();
    if (part->begin < begin) continue;
    recent_.push_front(part);
    if (recent_.size() > kMaxRecentParts) recent_.pop_back();
    if (counter->IsWorthKeeping(*source_)) paused_.push_front(counter);
    if (paused_.size() > kMaxRecentParts) paused_.pop_back();
    return part;
  }
}

}  // namespace pipeline::internal
