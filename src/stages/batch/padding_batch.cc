// The batch with no valid row that Even::kPad sends.

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/stages/batch/batch_layout.h"

namespace pipeline::internal {
namespace {

class PaddingBatchStage : public Stage {
 public:
  PaddingBatchStage(const Op& op, const PerSchema<BatchLayout>& layouts,
                    std::function<BatchFrame(int64_t)> frame_for,
                    const OpenArgs& args)
      : layouts_(&layouts),
        frame_for_(std::move(frame_for)),
        pool_(&args.context.pool()),
        sample_(&(*args.downstream.padding_only)[&op]) {
    if (sample_->schema) return;
    if (op.input().schema()) {
      sample_->schema = op.input().schema();
      for (const Field& field : *sample_->schema) {
        sample_->shapes.push_back(field.shape);
      }
      return;
    }
    // Only a record can show the fields. This rank may have none of its own, so
    // it reads the data as if it were the only rank.
    OpenArgs whole = args.WithoutShuffle(args.state);
    whole.downstream.padding_only = nullptr;
    whole.sharding.acting_as = ShardSpec();
    input_.emplace(op.input(), whole);
  }

  BlockPtr Next() override {
    if (done_ || (!sample_->schema && !TakeSample())) return nullptr;
    done_ = true;
    const std::shared_ptr<const BatchLayout> layout =
        layouts_->For(sample_->schema);
    auto batch = std::make_shared<Block>(layout->PaddingBatch(
        sample_->schema, sample_->shapes, frame_for_, *pool_));
    batch->cursor = CursorAt({});
    return batch;
  }

  bool done() const override { return done_; }

 private:
  bool TakeSample() {
    BlockPtr block = input_->Next();
    // The marker of a batch whose rows were all damaged.
    while (block && block->good_rows() == 0 && block->faults[0].is_end_marker())
      block = input_->Next();
    if (!block && input_->done()) {
      Fail(Code::kFailedPrecondition,
           "even='pad' cannot learn what a batch holds, since this rank can "
           "reach no record. Declare the fields of the last function before "
           "the batching stage.");
    }
    if (!block) return false;
    if (block->good_rows() == 0) std::rethrow_exception(block->faults[0].error);
    sample_->schema = block->schema;
    for (size_t i = 0; i < block->columns.size(); ++i)
      sample_->shapes.push_back(block->view(i).shape(0));
    input_.reset();
    return true;
  }

  const PerSchema<BatchLayout>* layouts_;
  std::function<BatchFrame(int64_t)> frame_for_;
  BufferPool* pool_;
  PaddingSample* sample_;
  std::optional<Input> input_;
  bool done_ = false;
};

}  // namespace

// No axis is left empty, since few models can take that.
Block BatchLayout::PaddingBatch(
    const SchemaPtr& input, std::span<const Shape> shapes,
    const std::function<BatchFrame(int64_t)>& frame_for,
    BufferPool& pool) const {
  int64_t length = 1;
  for (const Measure& measure : measures_) {
    length = std::max(length, shapes[measure.field][measure.axis]);
  }
  const BatchFrame frame = frame_for(length);
  BatchLayout fixed = *this;
  if (frame.length) fixed.paddings_ = PaddingsTo(*frame.length);
  int64_t width = 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (forms_[i] != Form::kPadded) continue;
    Padding& padding = fixed.paddings_[i];
    for (size_t axis = 0; axis < padding.shape.size(); ++axis) {
      if (padding.shape[axis] >= 0) continue;
      const int64_t size = std::max<int64_t>(shapes[i][axis], 1);
      padding.shape[axis] =
          ((size - 1) / padding.multiple_of + 1) * padding.multiple_of;
    }
    if (width == 0 && !padding.shape.empty()) width = padding.shape[0];
  }
  Block none(input);
  none.addresses.emplace_back();
  Block batch = fixed.Fill(none, 0, {frame.size}, {CpuBackend(), pool});
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (forms_[i] != Form::kCumulative) continue;
    std::vector<int32_t> ends(frame.size + 1);
    for (size_t row = 0; row < ends.size(); ++row) {
      ends[row] = static_cast<int32_t>(row * width);
    }
    batch.columns[i] = Column::Of((*schema_)[i], Tensor::Of(ends));
  }
  return batch;
}

std::unique_ptr<Stage> OpenPaddingBatch(
    const Op& op, const PerSchema<BatchLayout>& layouts,
    std::function<BatchFrame(int64_t)> frame_for, const OpenArgs& args) {
  return std::make_unique<PaddingBatchStage>(op, layouts, std::move(frame_for),
                                             args);
}

}  // namespace pipeline::internal
