#include "src/readers/offset_numbers.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "src/readers/source.h"

namespace pipeline::internal {
namespace {

class RecordStartReader : public OffsetNumbers::Reader {
 public:
  RecordStartReader(const SourceOp& source,
                    const OffsetNumbers::Checkpoint& from)
      : scanner_(source.format(), source.options(), *pool_, kPartBytes) {
    source.OpenFile(scanner_, from.file, {from.marks_before, from.offset});
  }

  void Read(OffsetNumbers::Part& part) override {
    while (scanner_.is_open()) {
      const int64_t offset = scanner_.Locate().offset;
      if (offset >= part.start.offset + kPartBytes) {
        part.end = offset;
        return;
      }
      part.marks.push_back(static_cast<uint32_t>(offset - part.start.offset));
      try {
        scanner_.Next();
      } catch (const Error& error) {
        if (error.code() != Code::kDataLoss || !scanner_.SkipDamage()) return;
      }
    }
  }

 private:
  static constexpr int64_t kPartBytes = int64_t{256} << 10;

  const std::shared_ptr<BufferPool> pool_ =
      std::make_shared<BufferPool>(4 * kPartBytes);
  Scanner scanner_;
};

}  // namespace

OffsetNumbers::Result OffsetNumbers::At(int64_t file, int64_t offset) {
  const std::shared_ptr<const Part> part = PartAround(file, offset);
  const std::vector<uint32_t>& marks = part->marks;
  const int64_t wanted = offset - part->start.offset;
  const auto found = std::ranges::lower_bound(marks, wanted);
  return {part->start.marks_before + (found - marks.begin()),
          found != marks.end() && *found == wanted};
}

std::shared_ptr<const OffsetNumbers::Part> OffsetNumbers::PartAround(
    int64_t file, int64_t offset) {
  const auto precedes = [&](const Checkpoint& at) {
    return at.file == file && at.offset <= offset;
  };
  std::unique_lock lock(mutex_);
  for (const std::shared_ptr<const Part>& part : recent_) {
    if (precedes(part->start) && offset < part->end) return part;
  }
  marks_before_[{file, 0}] = 0;
  const auto [place, marks] =
      *std::prev(marks_before_.upper_bound({file, offset}));
  Checkpoint at = {file, place.second, marks};
  std::unique_ptr<Reader> reader;
  const auto paused = std::ranges::find_if(
      paused_, [&](const auto& each) { return precedes(each.first); });
  if (paused != paused_.end()) {
    std::tie(at, reader) = std::move(*paused);
    paused_.erase(paused);
  }
  lock.unlock();
  if (!reader) reader = open_(at);
  while (true) {
    const auto part = std::make_shared<Part>(Part{at});
    reader->Read(*part);
    at = {file, part->end, at.marks_before + std::ssize(part->marks)};
    const std::lock_guard guard(mutex_);
    marks_before_[{file, at.offset}] = at.marks_before;
    if (part->end <= offset) continue;
    recent_.push_front(part);
    if (recent_.size() > max_recent_) recent_.pop_back();
    if (reader->IsWorthKeeping()) paused_.emplace_front(at, std::move(reader));
    if (paused_.size() > max_recent_) paused_.pop_back();
    return part;
  }
}

OffsetNumbers RecordNumbers(const SourceOp& source) {
  constexpr size_t kMaxRecent = 64;
  return {[&source](const OffsetNumbers::Checkpoint& from) {
            return std::make_unique<RecordStartReader>(source, from);
          },
          kMaxRecent};
}

}  // namespace pipeline::internal
