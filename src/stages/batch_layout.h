// What BatchOptions mean for given fields, and making a batch by them.

#ifndef PIPELINE_STAGES_BATCH_LAYOUT_H_
#define PIPELINE_STAGES_BATCH_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/dataset.h"
#include "src/core/op_info.h"
#include "src/queues/fill.h"

namespace pipeline::internal {

class BatchLayout {
 public:
  // Throws InvalidArgument if the options do not fit the fields.
  BatchLayout(const Schema& input, int64_t size, const BatchOptions& options);

  // The input's fields, then lengths, masks and `valid`.
  const Schema& fields() const { return fields_; }
  std::string Describe() const;

  // Makes the first row that is too large for a fixed shape a tombstone.
  void MarkMisfit(Block& rows, const OpInfo& op) const;
  // One tensor per field, from the first `count` rows.
  Tuple Fill(const Block& rows, size_t count, BufferPool& pool) const;

 private:
  void ChoosePadding(const Schema& input, const BatchOptions& options);
  void ChooseShapes(const Schema& input, const BatchOptions& options);
  void AddField(const std::string& name, DType dtype, Shape row_shape);

  int64_t size_;
  bool drop_remainder_;
  bool valid_;
  std::vector<Padding> paddings_;
  std::vector<size_t> lengths_;  // Indices of input fields.
  std::vector<size_t> masks_;
  Schema fields_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_LAYOUT_H_
