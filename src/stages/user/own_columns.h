// What stands behind the public ColumnReader and ColumnWriter: a ColumnView and
// a ColumnBuilder, with the checks that the library's own stages do without.

#ifndef PIPELINE_STAGES_USER_OWN_COLUMNS_H_
#define PIPELINE_STAGES_USER_OWN_COLUMNS_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/transform.h"
#include "src/base/fail.h"
#include "src/data/block.h"

namespace pipeline::internal {

// The program is at fault and not the data, so skip_errors must not hide it.
template <typename... Args>
[[noreturn]] void FailMisuse(fmt::format_string<Args...> format,
                             Args&&... args) {
  Fail(Code::kFailedPrecondition, format, std::forward<Args>(args)...);
}

// Throws unless the block has that row, and it has not failed.
void CheckLiveRow(const Block& block, size_t row);

class OwnInput {
 public:
  OwnInput(const Block& block, size_t index, BufferPool& pool);

 private:
  friend class pipeline::ColumnReader;

  ColumnView view() const {
    return {*field_, aligned_ ? *aligned_ : block_->columns[index_]};
  }

  const Block* block_;
  size_t index_;
  const Field* field_;
  std::optional<Column> aligned_;  // A copy, if the input's rows are not.
  std::vector<std::string_view> strings_;  // If the field is a scalar string.
};

class OwnOutput {
 public:
  // `rows` is the number of output rows so far. It may grow.
  OwnOutput(const Field& field, const size_t& rows, BufferPool& pool)
      : field_(&field), rows_(&rows), builder_(field, rows, &pool) {}

  const Field& field() const { return *field_; }
  bool IsWritten(size_t row) const {
    return row < written_.size() && written_[row] != 0;
  }
  Column Finish();

 private:
  friend class pipeline::ColumnWriter;

  // Checks a value that is about to be written, and returns its elements.
  size_t Prepare(size_t row, DType dtype, ShapeView shape);
  void CatchUp();

  const Field* field_;
  const size_t* rows_;
  ColumnBuilder builder_;
  std::vector<uint8_t> written_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_USER_OWN_COLUMNS_H_
