// What stands behind the public RowBlock.

#ifndef PIPELINE_STAGES_USER_OWN_BLOCK_H_
#define PIPELINE_STAGES_USER_OWN_BLOCK_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "pipeline/transform.h"
#include "src/engine/transform.h"
#include "src/stages/user/own_columns.h"

namespace pipeline::internal {

// One call of a user's Apply(), during which the block does not change, but for
// rows that fail.
class OwnBlock {
 public:
  // `fields` are the output's. All arguments must outlive it.
  OwnBlock(const TransformInfo& info, const Schema& fields, Block& block,
           TransformContext& context);

  // Makes the call, and then drops or repeats the block's rows as it asked.
  // Returns the columns of TransformInfo::writes, for those rows.
  std::vector<Column> Run(const pipeline::Transform& transform);

 private:
  friend class pipeline::RowBlock;

  size_t OutputsOf(size_t row) const {
    return info_->rows == OutputRows::kOne ? 1 : counts_[row];
  }
  void FailUnwrittenRows();
  void ReplaceOutputsOfFailedRows(std::vector<Column>& columns) const;

  const TransformInfo* info_;
  Block* block_;
  TransformContext* context_;
  std::vector<std::optional<OwnInput>> inputs_;  // By field.
  std::deque<OwnOutput> outputs_;
  std::vector<uint32_t> counts_;  // Of each row's calls of AddOutput().
  size_t last_added_ = 0;         // The row of the latest such call.
  size_t output_rows_;
  bool is_visiting_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_USER_OWN_BLOCK_H_
