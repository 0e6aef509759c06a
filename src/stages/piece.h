// Some files that are read one after another, by a chain of tasks that each
// make a block. A source reads several pieces at once.

#ifndef PIPELINE_STAGES_PIECE_H_
#define PIPELINE_STAGES_PIECE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "src/readers/scanner.h"
#include "src/runtime/lookahead.h"
#include "src/stages/source.h"

namespace pipeline::internal {

// A record's place, as states hold it.
struct Mark {
  static constexpr size_t kNumbers = 5;

  int64_t file = 0;
  std::optional<Bookmark> at{};  // Nothing before the file's first record.

  void AppendTo(std::vector<int64_t>& numbers) const;
  // Throws as FailState() does.
  static Mark From(std::span<const int64_t> numbers, size_t files);
};

// The cursor of a piece's block.
struct Trail : Cursor {
  static constexpr const char* kKey = "last";

  std::vector<Mark> marks;  // One per row.

  StageState SaveAfter(size_t row) const override;
};

// Only the driver calls it.
class Piece {
 public:
  // With `after`, it starts after that record of the first file.
  Piece(const SourceRun& run, std::vector<int64_t> files,
        std::optional<Bookmark> after, size_t block_bytes);

  // Starts the next read, unless one is running or `depth` blocks are waiting.
  // A piece that is not `needed` yet also keeps to the budget with its first.
  void ReadAhead(size_t depth, bool needed);
  // The next block that has rows, or null.
  BlockPtr Pop();
  bool done() const { return lookahead_.size() == 0 && exhausted(); }
  // False until it is known.
  bool compressed() const { return !lookahead_.busy() && compressed_; }

 private:
  bool exhausted() const {
    return !scanner_.is_open() && next_ == files_.size();
  }
  Block Read();
  void OpenNextFile();
  // Adds a record, or finds the end of the file.
  void ReadRecord(Block& block, Trail& trail, std::vector<Owner>& owners);
  Address AddressOf(const Bookmark& at) const;
  // In a handler: the fault, with the scanner moved past it.
  Fault PassFault();
  void AddKeys(Block& block) const;

  const SourceRun run_;
  const std::vector<int64_t> files_;
  const size_t block_bytes_;
  Lookahead lookahead_;
  size_t expected_bytes_;

  // These belong to the running task, if there is one.
  Scanner scanner_;
  std::optional<Bookmark> after_;
  size_t next_ = 0;
  size_t expected_rows_ = 0;
  bool compressed_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_PIECE_H_
