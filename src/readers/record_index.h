// Where each record of some files begins.
//
// This is version 1 of the stored layout. Numbers are little-endian, and take
// 6 bytes each after the header.
//
//   8, 4, 4       "infeedix", the version, and the CRC-32C of all that follows
//                 the header.
//   8, 8          A hash of the files' names, sizes and versions, and the
//                 number of files. The header ends here.
//   12 per file   Its numbers of records and of frames.
//   6 per record  Its decompressed offset. A damaged range counts as a record.
//   12 per frame  Its stored and decompressed offsets. Only compressed frames
//                 in which a record begins are listed.

#ifndef PIPELINE_READERS_RECORD_INDEX_H_
#define PIPELINE_READERS_RECORD_INDEX_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/readers/scanner.h"

namespace pipeline::internal {

// One file's part of an index, while it is being built.
class FileIndex {
 public:
  // Call this for each record in order. Throws FailedPrecondition if reaching
  // the record would mean decompressing too much.
  void Add(const Bookmark& record, bool compressed);

 private:
  friend class RecordIndex;

  std::string offsets_;
  std::string frames_;
  int64_t last_frame_ = -1;
};

// Immutable.
class RecordIndex {
 public:
  using Ptr = std::shared_ptr<const RecordIndex>;

  struct Entry {
    int32_t file = 0;
    Bookmark at{};
    int64_t end = 0;  // Where the next record begins, or INT64_MAX.
  };

  // `stamp` is a hash that changes whenever the files do.
  static std::string Encode(std::vector<FileIndex> files, uint64_t stamp);
  // Null if the bytes are damaged, of another version, or stale.
  static Ptr Decode(std::string bytes, uint64_t files, uint64_t stamp);

  // Also null if the file cannot be read. One larger than `max_held` bytes
  // is read on demand, so a machine's ranks share it in the page cache. It is
  // never mapped, since truncating it would then kill the process.
  static Ptr Load(const std::string& path, uint64_t files, uint64_t stamp,
                  size_t max_held = size_t{64} << 20);

  int64_t records() const { return first_records_.back(); }
  size_t size() const { return size_; }  // In bytes.
  void Save(const std::string& path) const;
  // Whether the file that it reads from, if any, has changed.
  bool HasChanged() const;
  // `record` counts across all files. Throws FailedPrecondition if
  // HasChanged().
  Entry Find(int64_t record) const;

 private:
  struct File;

  RecordIndex() = default;
  bool Check(uint64_t files, uint64_t stamp);
  // A view of `bytes_`, or else of `scratch`.
  std::string_view Read(size_t offset, std::span<char> scratch) const;
  // Calls `visit` with all bytes from `offset` on, a part at a time.
  template <typename Visit>
  void Scan(size_t offset, const Visit& visit) const;
  // The number at this index, counted from the end of the header.
  int64_t Number(int64_t index) const;

  std::string bytes_;
  std::shared_ptr<const File> file_;  // Used instead for a large index.
  size_t size_ = 0;
  std::vector<int64_t> first_records_;  // Per file, and then the total.
  std::vector<int64_t> first_frames_;
  int64_t offsets_ = 0;  // For Number().
  int64_t frames_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_RECORD_INDEX_H_
