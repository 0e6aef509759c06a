#include "src/readers/record_index.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "src/core/fail.h"
#include "src/io/crc32c.h"

namespace pipeline::internal {
namespace {

constexpr size_t kIndexNumber = 6;  // Bytes.
constexpr int64_t kFarthestInFrame = int64_t{4} << 20;

struct IndexHeader {
  std::array<char, 8> magic = {'i', 'n', 'f', 'e', 'e', 'd', 'i', 'x'};
  uint32_t version = 1;
  uint32_t checksum = 0;  // Of all that follows the header.
  uint64_t stamp = 0;
  uint64_t files = 0;

  bool operator==(const IndexHeader&) const = default;
};

void AppendIndexNumber(uint64_t number, std::string& out) {
  out.append(reinterpret_cast<const char*>(&number), kIndexNumber);
}

int64_t IndexNumber(const char* numbers, int64_t index) {
  int64_t number = 0;
  std::memcpy(&number, numbers + index * kIndexNumber, kIndexNumber);
  return number;
}

}  // namespace

void FileIndex::Add(const Bookmark& record, bool compressed) {
  AppendIndexNumber(record.offset, offsets_);
  if (!compressed) return;
  if (record.offset - record.frame.offset > kFarthestInFrame) {
    Fail(Code::kFailedPrecondition,
         "A global shuffle reads records one by one, but this file is "
         "compressed "
         "or encoded in runs of over {} MiB, which can only be read from their "
         "start. Rewrite it with `infeed convert`, or use shuffle().",
         kFarthestInFrame >> 20);
  }
  if (std::exchange(last_frame_, record.frame.offset) == record.frame.offset)
    return;
  AppendIndexNumber(record.frame.stored_offset, frames_);
  AppendIndexNumber(record.frame.offset, frames_);
}

std::string RecordIndex::Encode(std::vector<FileIndex> files, uint64_t stamp) {
  std::string bytes(sizeof(IndexHeader), '\0');
  size_t rest = 0;
  for (const FileIndex& file : files) {
    AppendIndexNumber(file.offsets_.size() / kIndexNumber, bytes);
    AppendIndexNumber(file.frames_.size() / (2 * kIndexNumber), bytes);
    rest += file.offsets_.size() + file.frames_.size();
  }
  bytes.reserve(bytes.size() + rest);
  for (FileIndex& file : files) bytes += std::exchange(file.offsets_, {});
  for (const FileIndex& file : files) bytes += file.frames_;
  const IndexHeader header = {
      .checksum = Crc32c(std::string_view{bytes}.substr(sizeof(IndexHeader))),
      .stamp = stamp,
      .files = files.size()};
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

std::optional<RecordIndex> RecordIndex::Decode(
    std::string_view bytes, std::shared_ptr<const void> owner, uint64_t files,
    uint64_t stamp) {
  IndexHeader header;
  if (bytes.size() < sizeof header + 2 * kIndexNumber * files)
    return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  const std::string_view body = bytes.substr(sizeof header);
  if (header != IndexHeader{.checksum = header.checksum,
                            .stamp = stamp,
                            .files = files} ||
      header.checksum != Crc32c(body)) {
    return std::nullopt;
  }
  RecordIndex index;
  index.first_records_ = {0};
  index.first_frames_ = {0};
  uint64_t numbers = 2 * files;
  for (int64_t i = 0; i < static_cast<int64_t>(files); ++i) {
    const int64_t records = IndexNumber(body.data(), 2 * i);
    const int64_t frames = IndexNumber(body.data(), 2 * i + 1);
    numbers += records + 2 * frames;
    if (numbers > body.size()) return std::nullopt;
    index.first_records_.push_back(index.first_records_.back() + records);
    index.first_frames_.push_back(index.first_frames_.back() + frames);
  }
  if (numbers * kIndexNumber != body.size()) return std::nullopt;
  index.owner_ = std::move(owner);
  index.bytes_ = bytes;
  index.stamp_ = stamp;
  index.offsets_ = body.data() + 2 * kIndexNumber * files;
  index.frames_ = index.offsets_ + kIndexNumber * index.records();
  return index;
}

RecordIndex::Entry RecordIndex::Find(int64_t record) const {
  const ptrdiff_t file =
      std::upper_bound(first_records_.begin(), first_records_.end(), record) -
      first_records_.begin() - 1;
  Entry entry = {static_cast<int32_t>(file),
                 {record - first_records_[file], IndexNumber(offsets_, record)},
                 record + 1 < first_records_[file + 1]
                     ? IndexNumber(offsets_, record + 1)
                     : INT64_MAX};
  // The last frame that begins at or before it.
  for (int64_t low = first_frames_[file], high = first_frames_[file + 1];
       low < high;) {
    const int64_t middle = (low + high) / 2;
    const Frame frame = {IndexNumber(frames_, 2 * middle),
                         IndexNumber(frames_, 2 * middle + 1)};
    if (frame.offset > entry.at.offset) {
      high = middle;
    } else {
      entry.at.frame = frame;
      low = middle + 1;
    }
  }
  return entry;
}

}  // namespace pipeline::internal
