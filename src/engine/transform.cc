#include "src/engine/transform.h"

#include <numeric>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"

namespace pipeline::internal {

TransformContext::TransformContext(const TransformOp& op, Context& pass,
                                   int64_t epoch, Position start)
    : op_(&op),
      pass_(&pass),
      key_(op.KeyFor(epoch)),
      costly_(op.IsCostly()),
      start_(std::move(start)) {}

void TransformContext::ThrowIfStopped() const {
  if (pass_->stopped()) Fail(Code::kCancelled, "The pass was abandoned.");
}

void TransformContext::MarkRowFailed(Block& block, size_t index, size_t row,
                                     const Error& error) const {
  const Error placed = op_->info().Annotate(error, block.addresses[row]);
  block.faults.insert(block.faults.begin() + static_cast<ptrdiff_t>(index),
                      {.row = row,
                       .error = std::make_exception_ptr(placed),
                       .damage = error.code() == Code::kInvalidArgument ||
                                 error.code() == Code::kDataLoss});
}

// The state is the input's position before a row, and how many of that row's
// copies have been given.
void TransformContext::RepeatRows(Block& block,
                                  std::span<const uint32_t> counts) {
  struct Copy {
    uint32_t row;
    uint32_t number;
  };
  std::vector<Copy> copies;
  BlockBuilder builder(block.schema, std::reduce(counts.begin(), counts.end()));
  for (uint32_t row = 0; row < block.rows(); ++row) {
    const uint32_t count = block.FaultAt(row) != nullptr ? 1 : counts[row];
    if (row == 0) first_count_ = count;
    for (uint32_t number = 0; number < count; ++number) {
      builder.Append(block, row);
      copies.push_back({row, number});
    }
  }
  builder.Keep(block, copies.size());
  Block result = builder.Finish();
  for (size_t i = 0; i < copies.size(); ++i) {
    uint32_t& copy = result.addresses[i].copy;
    copy = static_cast<uint32_t>(Hash({copy, copies[i].number}));
  }
  result.cursor = MakeCursor([start = start_, cursor = block.cursor,
                              copies = std::move(copies)](size_t i) {
    const auto [row, number] = copies[i];
    const bool is_last = i + 1 == copies.size() || copies[i + 1].row != row;
    const size_t finished = is_last ? row + 1 : row;
    const Position input =
        finished > 0 ? Position{cursor, finished - 1} : start;
    return StageState{{{"given", {is_last ? 0 : number + 1}}}, {input.Save()}};
  });
  block = std::move(result);
}

}  // namespace pipeline::internal
