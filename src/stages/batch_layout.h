// What BatchOptions mean for given fields, and making a batch by them.

#ifndef PIPELINE_STAGES_BATCH_LAYOUT_H_
#define PIPELINE_STAGES_BATCH_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "pipeline/dataset.h"
#include "src/core/op_info.h"
#include "src/queues/fill.h"

namespace pipeline::internal {

class BatchLayout {
 public:
  // The op's arguments. Throws InvalidArgument if they could fit no fields.
  static std::string Describe(int64_t size, const BatchOptions& options);

  // Throws InvalidArgument if the options do not fit the fields. Those that are
  // `inferred` from a callback's result may vary less than they say.
  BatchLayout(const Schema& input, bool inferred, int64_t size,
              const BatchOptions& options);

  // The input's fields, then lengths, masks and `valid`.
  const SchemaPtr& schema() const { return schema_; }

  // Makes the first row that is too large for a fixed shape a tombstone.
  void MarkMisfit(Block& rows, const OpInfo& op) const;
  // One tensor per field, from the first `count` rows.
  Tuple Fill(const Block& rows, size_t count, BufferPool& pool) const;

 private:
  void ChoosePadding(const Schema& input, const BatchOptions& options);
  // Of the fields that `varies`, the integers must not share a default padding.
  void CheckAmbiguity(const Schema& input,
                      const std::function<bool(size_t)>& varies) const;
  void ChooseShapes(const Schema& input, const BatchOptions& options);
  Field Stacked(const std::string& name, DType dtype, Shape row_shape) const;

  bool inferred_;
  int64_t size_;
  bool drop_remainder_;
  bool valid_;
  std::vector<Padding> paddings_;
  std::vector<size_t> lengths_;  // Indices of input fields.
  std::vector<size_t> masks_;
  std::vector<size_t> unset_;  // Integers that were given no padding.
  SchemaPtr schema_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_LAYOUT_H_
