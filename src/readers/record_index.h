// Where each record of some files begins. docs/formats.md gives the layout.

#ifndef PIPELINE_READERS_RECORD_INDEX_H_
#define PIPELINE_READERS_RECORD_INDEX_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/readers/scanner.h"

namespace pipeline::internal {

// One file's part of an index, while it is being built.
class FileIndex {
 public:
  // In order. Throws FailedPrecondition if reaching the record would take
  // decompressing too much.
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
  struct Entry {
    int32_t file = 0;
    Bookmark at{};
    int64_t end = 0;  // Where the next record begins, or INT64_MAX.
  };

  // `stamp` stands for the files' contents.
  static std::string Encode(std::vector<FileIndex> files, uint64_t stamp);
  // Nothing if the bytes are damaged, of another version, or stale.
  static std::optional<RecordIndex> Decode(std::string_view bytes,
                                           std::shared_ptr<const void> owner,
                                           uint64_t files, uint64_t stamp);

  int64_t records() const { return first_records_.back(); }
  std::string_view bytes() const { return bytes_; }
  uint64_t stamp() const { return stamp_; }
  // `record` counts across all files.
  Entry Find(int64_t record) const;

 private:
  RecordIndex() = default;

  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  uint64_t stamp_ = 0;
  std::vector<int64_t> first_records_;  // Per file, and then the total.
  std::vector<int64_t> first_frames_;
  const char* offsets_ = nullptr;
  const char* frames_ = nullptr;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_RECORD_INDEX_H_
