#include "src/readers/record_index.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "src/base/fail.h"
#include "src/io/crc32c.h"
#include "src/io/descriptor.h"
#include "src/io/file.h"

namespace pipeline::internal {
namespace {

constexpr size_t kIndexNumber = 6;  // Bytes.
constexpr int64_t kMaxOffsetInFrame = int64_t{4} << 20;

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

}  // namespace

void FileIndex::Add(const Bookmark& record, bool compressed) {
  AppendIndexNumber(record.offset, offsets_);
  if (!compressed) return;
  if (record.offset - record.frame.offset > kMaxOffsetInFrame) {
    Fail(
        Code::kFailedPrecondition,
        "A global shuffle reads records one by one, but this file is "
        "compressed or encoded in runs of over {} MiB, which can only be read "
        "from their start. Rewrite it with `infeed convert`, or use shuffle().",
        kMaxOffsetInFrame >> 20);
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

struct RecordIndex::File {
  explicit File(std::string name)
      : path(std::move(name)),
        descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (fstat(descriptor.get(), &opened) != 0) opened = {};
  }

  [[noreturn]] void FailChanged() const {
    Fail(Code::kFailedPrecondition,
         "The index {} has changed while it was in use, or cannot be read any "
         "more. A pass that starts now will build it again.",
         Quote(path));
  }

  std::string path;
  Descriptor descriptor;
  struct stat opened {};
};

std::string_view RecordIndex::Read(size_t offset,
                                   std::span<char> scratch) const {
  if (!file_) return std::string_view{bytes_}.substr(offset, scratch.size());
  if (!file_->descriptor.ReadAll(static_cast<int64_t>(offset), scratch)) {
    file_->FailChanged();
  }
  return {scratch.data(), scratch.size()};
}

template <typename Visit>
void RecordIndex::Scan(size_t offset, const Visit& visit) const {
  if (!file_) return visit(std::string_view{bytes_}.substr(offset));
  std::string part(size_t{256} << 10, '\0');
  for (; offset < size_; offset += part.size()) {
    part.resize(std::min(part.size(), size_ - offset));
    visit(Read(offset, part));
  }
}

int64_t RecordIndex::Number(int64_t index) const {
  std::array<char, kIndexNumber> scratch{};
  int64_t number = 0;
  std::memcpy(&number,
              Read(sizeof(IndexHeader) + index * kIndexNumber, scratch).data(),
              kIndexNumber);
  return number;
}

bool RecordIndex::HasChanged() const {
  struct stat now {};
  return file_ && (fstat(file_->descriptor.get(), &now) != 0 ||
                   now.st_size != file_->opened.st_size ||
                   VersionOf(now) != VersionOf(file_->opened));
}

void RecordIndex::Save(const std::string& path) const {
  AtomicFile file(path);
  Scan(0, [&](std::string_view part) { file.Write(part); });
  file.Commit();
}

RecordIndex::Ptr RecordIndex::Decode(std::string bytes, uint64_t files,
                                     uint64_t stamp) {
  RecordIndex index;
  index.size_ = bytes.size();
  index.bytes_ = std::move(bytes);
  if (!index.Check(files, stamp)) return nullptr;
  return std::make_shared<const RecordIndex>(std::move(index));
}

RecordIndex::Ptr RecordIndex::Load(const std::string& path, uint64_t files,
                                   uint64_t stamp, size_t max_held) {
  RecordIndex index;
  index.file_ = std::make_shared<const File>(path);
  if (!S_ISREG(index.file_->opened.st_mode)) return nullptr;
  index.size_ = index.file_->opened.st_size;
  try {
    if (index.size_ <= max_held) {
      std::string bytes(index.size_, '\0');
      index.Read(0, bytes);
      return Decode(std::move(bytes), files, stamp);
    }
    if (!index.Check(files, stamp)) return nullptr;
    return std::make_shared<const RecordIndex>(std::move(index));
  } catch (const Error&) {
    return nullptr;
  }
}

bool RecordIndex::Check(uint64_t files, uint64_t stamp) {
  IndexHeader header;
  if (size_ < sizeof header + 2 * kIndexNumber * files) return false;
  std::array<char, sizeof header> scratch{};
  std::memcpy(&header, Read(0, scratch).data(), sizeof header);
  if (header != IndexHeader{.checksum = header.checksum,
                            .stamp = stamp,
                            .files = files}) {
    return false;
  }
  uint32_t checksum = 0;
  Scan(sizeof header,
       [&](std::string_view part) { checksum = ExtendCrc32c(checksum, part); });
  if (checksum != header.checksum) return false;
  const size_t body = size_ - sizeof header;
  first_records_ = {0};
  first_frames_ = {0};
  uint64_t numbers = 2 * files;
  for (int64_t i = 0; i < static_cast<int64_t>(files); ++i) {
    const int64_t records = Number(2 * i);
    const int64_t frames = Number(2 * i + 1);
    numbers += records + 2 * frames;
    if (numbers > body) return false;
    first_records_.push_back(first_records_.back() + records);
    first_frames_.push_back(first_frames_.back() + frames);
  }
  offsets_ = static_cast<int64_t>(2 * files);
  frames_ = offsets_ + records();
  return numbers * kIndexNumber == body;
}

RecordIndex::Entry RecordIndex::Find(int64_t record) const {
  const ptrdiff_t file = std::ranges::upper_bound(first_records_, record) -
                         first_records_.begin() - 1;
  Entry entry = {static_cast<int32_t>(file),
                 {record - first_records_[file], Number(offsets_ + record)},
                 record + 1 < first_records_[file + 1]
                     ? Number(offsets_ + record + 1)
                     : INT64_MAX};
  // The last frame that begins at or before it.
  for (int64_t low = first_frames_[file], high = first_frames_[file + 1];
       low < high;) {
    const int64_t middle = (low + high) / 2;
    const Frame frame = {Number(frames_ + 2 * middle),
                         Number(frames_ + 2 * middle + 1)};
    if (frame.offset > entry.at.offset) {
      high = middle;
    } else {
      entry.at.frame = frame;
      low = middle + 1;
    }
  }
  if (HasChanged()) file_->FailChanged();
  return entry;
}

}  // namespace pipeline::internal
