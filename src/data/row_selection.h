// Rows that a stage has picked from several blocks. Fetching their views misses
// the cache at each step, so the driver leaves that to a task.

#ifndef PIPELINE_DATA_ROW_SELECTION_H_
#define PIPELINE_DATA_ROW_SELECTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "src/data/block.h"

namespace pipeline::internal {

struct RowSelection {
  // With fewer rows, a task would cost more than it saves.
  static constexpr size_t kMinForTask = 64;

  using Pick = RowRange;
  struct Part {
    BlockPtr block;
    size_t rows = 0;  // How many of its rows are picked.
  };

  SchemaPtr schema;
  std::shared_ptr<const Cursor> cursor;
  std::vector<Pick> picks{};
  std::vector<Part> parts{};

  Block operator()() const;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_ROW_SELECTION_H_
