#include "src/sources/record_numbers.h"

#include <iterator>
#include <memory>

#include "src/sources/source.h"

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
    return Count(file, offset);
  } catch (const Error&) {
    return -1;  // The error being reported matters more.
  }
}

int64_t RecordNumbers::Count(int64_t file, int64_t offset) {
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
  scanner.set_horizon(offset);
  source_->OpenFile(scanner, file, from);
  while (scanner.is_open() && scanner.Locate().offset < offset) {
    if (scanner.bookmark().offset >= from.offset + kSpacing) {
      from = scanner.bookmark();
      const std::lock_guard lock(mutex_);
      known_[{file, from.offset}] = from.record;
    }
    try {
      scanner.Next();
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss || !scanner.SkipDamage()) throw;
    }
  }
  return scanner.bookmark().offset == offset ? scanner.bookmark().record : -1;
}

}  // namespace pipeline::internal
