#include "src/readers/offset_numbers.h"

#include <algorithm>
#include <iterator>
#include <memory>

#include "src/readers/source.h"

namespace pipeline::internal {

int64_t RecordNumbers::At(int64_t file, int64_t offset) {
  constexpr int64_t kFarthest = int64_t{2} << 30;
  if (const auto* even = dynamic_cast<const EvenFormat*>(&source_->format())) {
    return (offset - even->OffsetOf(0)) / even->stride();
  }
  constexpr int64_t kFarthestToDownload = int64_t{64} << 20;
  if (offset >
      (IsRemote(source_->FileName(file)) ? kFarthestToDownload : kFarthest))
    return -1;
  try {
    const std::shared_ptr<const Part> part = PartAround(file, offset);
    const std::vector<int64_t>& offsets = part->offsets;
    const auto found = std::lower_bound(offsets.begin(), offsets.end(), offset);
    if (found == offsets.end() || *found != offset) return -1;
    return part->first_record + (found - offsets.begin());
  } catch (const Error&) {
    return -1;  // The error being reported matters more.
  }
}

std::shared_ptr<const RecordNumbers::Part> RecordNumbers::PartAround(
    int64_t file, int64_t offset) {
  constexpr size_t kMaxRecent = 64;
  std::unique_lock lock(mutex_);
  for (const std::shared_ptr<const Part>& part : recent_) {
    if (part->file == file && !part->offsets.empty() &&
        part->offsets.front() <= offset && offset <= part->offsets.back())
      return part;
  }
  lock.unlock();
  auto part = std::make_shared<const Part>(ReadPart(file, offset));
  lock.lock();
  if (recent_.size() == kMaxRecent) recent_.pop_back();
  recent_.push_front(part);
  return part;
}

RecordNumbers::Part RecordNumbers::ReadPart(int64_t file, int64_t offset) {
  constexpr int64_t kSpacing = int64_t{256} << 10;
  Bookmark from;
  {
    const std::lock_guard lock(mutex_);
    const auto after = known_.upper_bound({file, offset});
    if (after != known_.begin() && std::prev(after)->first.first == file) {
      from = {std::prev(after)->second, std::prev(after)->first.second};
    }
  }
  const auto pool = std::make_shared<BufferPool>(4 * kSpacing);
  Scanner scanner(source_->format(), source_->options(), *pool, kSpacing);
  source_->OpenFile(scanner, file, from);
  Part part = {file, from.record};
  while (scanner.is_open()) {
    const Bookmark at = scanner.Locate();
    if (at.offset >= from.offset + kSpacing) {
      from = at;
      const std::lock_guard lock(mutex_);
      known_[{file, at.offset}] = at.record;
      if (at.offset > offset) break;
      part = {file, at.record};
    }
    part.offsets.push_back(at.offset);
    try {
      scanner.Next();
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss || !scanner.SkipDamage()) break;
    }
  }
  return part;
}

}  // namespace pipeline::internal
