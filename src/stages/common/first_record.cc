#include "src/stages/common/first_record.h"

#include <algorithm>
#include <utility>

#include "src/engine/row_feed.h"
#include "src/engine/task_stage.h"

namespace pipeline::internal {
namespace {

class FirstRecordStage : public TaskStage {
 public:
  FirstRecordStage(const FirstRecordOp& op, const OpenArgs& args)
      : TaskStage(args), op_(&op), input_(op.input(), args) {
    ReserveRoom();
  }

 private:
  std::function<Block()> PlanTask() override {
    if (!input_.Ready()) return nullptr;
    BlockPtr rows = input_.block();
    const size_t begin = input_.row();
    const size_t count = std::min(input_.left(), RowsPerTask(*rows));
    input_.Advance(count);
    if (rows->columns.empty())
      return [=] { return Slice(*rows, begin, begin + count); };
    if (!step_) step_ = op_->InferBy(*rows);
    return [this, rows = std::move(rows), begin, count, step = step_] {
      Block block = Slice(*rows, begin, begin + count);
      const auto used = step ? step : op_->Unsettled(*block.schema);
      used->Apply(block, {context().pool()});
      block.schema = used->schema();
      // Every row has its own error, and the fields must not count.
      if (!step) block.FailEveryRow(nullptr);
      return block;
    };
  }

  bool exhausted() const override { return input_.done(); }

  const FirstRecordOp* op_;
  RowFeed input_;
  std::shared_ptr<const Step> step_;
};

}  // namespace

FirstRecordOp::FirstRecordOp(OpInfo info, OpPtr input, std::string field,
                             const Transform::Spec& spec, Infer infer,
                             bool keeps_schema)
    : RowOp(std::move(info), std::move(input), RowMapping::kOneToOne),
      field_(std::move(field)),
      arguments_(spec.describe(this->info())),
      upgrade_(spec.upgrade),
      infer_(std::move(infer)) {
  const SchemaPtr fields = schema() ? Unsettled(*schema())->schema() : nullptr;
  SetSchema(keeps_schema ? fields : nullptr);
  if (spec.annotate) spec.annotate(ChangeRoles());
}

std::unique_ptr<Stage> FirstRecordOp::Open(const OpenArgs& args) const {
  return std::make_unique<FirstRecordStage>(*this, args);
}

std::shared_ptr<const Step> FirstRecordOp::InferBy(const Block& block) const {
  const ColumnView column = block.view(BytesFieldIndex(*block.schema, field_));
  for (size_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) != nullptr) continue;
    try {
      return infer_(info(), *block.schema, column.bytes(row));
    } catch (const Error&) {
      continue;  // The step reports it.
    }
  }
  return nullptr;
}

}  // namespace pipeline::internal
