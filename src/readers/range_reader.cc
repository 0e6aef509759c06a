#include "src/readers/range_reader.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "src/base/fail.h"
#include "src/base/url.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"

namespace pipeline::internal {
namespace {

// Reading across a gap of this size costs less than another read.
constexpr int64_t kMaxLocalGap = int64_t{2} << 10;
constexpr int64_t kMaxRemoteGap = int64_t{16} << 10;

// One read, which serves some consecutive ranges.
struct JoinedRead {
  const FileInfo* file;
  bool is_remote;
  int64_t begin;
  int64_t end;
  std::span<ByteRange> ranges;
  std::vector<std::shared_ptr<Downloads::Chunk>> chunks{};

  bool Reaches(const ByteRange& range) const {
    return range.file == file && range.begin >= begin &&
           range.begin <= end + (is_remote ? kMaxRemoteGap : kMaxLocalGap);
  }
};

std::vector<JoinedRead> JoinRanges(std::span<ByteRange> ranges) {
  std::vector<JoinedRead> reads;
  for (ByteRange& range : ranges) {
    if (range.file == nullptr) continue;
    if (!reads.empty() && reads.back().Reaches(range)) {
      reads.back().end = std::max(reads.back().end, range.end);
      reads.back().ranges = {reads.back().ranges.data(), &range + 1};
    } else {
      reads.push_back({range.file, IsRemote(range.file->name), range.begin,
                       range.end, std::span(&range, 1)});
    }
  }
  return reads;
}

void RequestChunks(std::span<JoinedRead> reads, Downloads& downloads) {
  const FileInfo* file = nullptr;
  std::shared_ptr<const RemoteObject> object;
  for (JoinedRead& read : reads) {
    if (!read.is_remote) continue;
    if (std::exchange(file, read.file) != read.file) {
      object = std::make_shared<const RemoteObject>(
          RemoteObject{*file, FileSystemFor(file->name)});
    }
    for (int64_t at = read.begin; at < read.end;
         at = read.chunks.back()->end()) {
      read.chunks.push_back(downloads.Fetch(object, at, read.end, true));
    }
  }
}

void CopyChunks(JoinedRead& read, char* out) {
  int64_t at = read.begin;
  for (const auto& chunk : std::exchange(read.chunks, {})) {
    at += static_cast<int64_t>(
        chunk->Wait(at).copy(out + (at - read.begin), read.end - at));
  }
}

void FillFrom(InputFile& file, int64_t offset, std::span<char> out) {
  file.Prefetch(offset, offset + std::ssize(out));
  while (!out.empty()) {
    const size_t count = file.ReadAt(offset, out);
    if (count == 0) Fail(Code::kDataLoss, "The file ends at byte {}.", offset);
    offset += static_cast<int64_t>(count);
    out = out.subspan(count);
  }
}

}  // namespace

Buffer ReadRanges(std::span<ByteRange> ranges, Downloads* downloads,
                  BufferPool* pool) {
  std::vector<JoinedRead> reads = JoinRanges(ranges);
  if (downloads != nullptr) RequestChunks(reads, *downloads);
  size_t size = 1;  // So that an empty range has an address too.
  for (const JoinedRead& read : reads) size += read.end - read.begin;
  Buffer buffer = AllocateBuffer(size, pool);

  char* out = buffer.data;
  const FileInfo* opened = nullptr;
  std::optional<InputFile> file;
  for (JoinedRead& read : reads) {
    const std::span<char> room(out, read.end - read.begin);
    std::exception_ptr error;
    try {
      if (!read.chunks.empty()) {
        CopyChunks(read, out);
      } else if (!room.empty()) {
        if (std::exchange(opened, read.file) != read.file || !file)
          file.emplace(*read.file);
        FillFrom(*file, read.begin, room);
      }
    } catch (const Error&) {
      error = std::current_exception();
    }
    for (ByteRange& range : read.ranges) {
      if (range.file == nullptr) continue;
      range.data = error ? nullptr : out + (range.begin - read.begin);
      range.error = error;
    }
    out += room.size();
  }
  return buffer;
}

std::string ReadRangeOf(const FileInfo& file, int64_t begin, int64_t end) {
  std::string bytes(end - begin, '\0');
  InputFile input(file);
  FillFrom(input, begin, bytes);
  return bytes;
}

}  // namespace pipeline::internal
