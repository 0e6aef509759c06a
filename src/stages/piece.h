// Some extents that are read by a chain of tasks, each of which makes a block.
// A source reads several pieces at once.

#ifndef PIPELINE_STAGES_PIECE_H_
#define PIPELINE_STAGES_PIECE_H_

#include <cstddef>

#include "src/runtime/lookahead.h"
#include "src/stages/extent_reader.h"

namespace pipeline::internal {

// Only the driver calls it.
class Piece {
 public:
  Piece(const SourceRun& run, Assignment assignment, size_t block_bytes);

  // Starts the next read, unless one is running or `depth` blocks are waiting.
  // A piece that is not `needed` yet also keeps to the budget with its first.
  void ReadAhead(size_t depth, bool needed);
  // The next block that has rows, or null.
  BlockPtr Pop();
  bool done() const { return lookahead_.size() == 0 && reader_.exhausted(); }
  // Once it is done.
  ExtentReader::Outcome outcome() const { return reader_.outcome(); }
  // False until it is known.
  bool compressed() const { return !lookahead_.busy() && reader_.compressed(); }

 private:
  Context* context_;
  Lookahead lookahead_;
  size_t expected_bytes_;
  ExtentReader reader_;  // It belongs to the running task, if there is one.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_PIECE_H_
