#include "src/engine/transform.h"

#include <algorithm>
#include <utility>

#include "src/engine/op_metrics.h"
#include "src/engine/task_stage.h"

namespace pipeline::internal {
namespace {

using PendingList = std::vector<std::shared_ptr<const DeferredWork>>;

PendingList PendingWorkOf(const Block& block) {
  PendingList list;
  for (const Column& column : block.columns) {
    if (column.deferred()) list.push_back(column.deferred());
  }
  return list;
}

bool HasOtherPendingWork(const Block& block, const PendingList& known) {
  return std::any_of(
      block.columns.begin(), block.columns.end(), [&](const Column& column) {
        return column.deferred() &&
               std::count(known.begin(), known.end(), column.deferred()) == 0;
      });
}

}  // namespace

void MaterializeColumns(Block& block, BufferPool& pool) {
  CpuTimeTracker* tracker = CpuTimeTracker::Current();
  OpMeter* debtor = tracker != nullptr ? tracker->last_deferred() : nullptr;
  const OpSpan span(debtor);
  if (debtor != nullptr) tracker->TakeOverDeferred();
  for (size_t i = 0; i < block.columns.size(); ++i) block.Materialize(i, pool);
}

void RowVisitor::MarkRowFailed(Block& block, size_t index, size_t row,
                               const Error& error) const {
  block.faults.insert(block.faults.begin() + static_cast<ptrdiff_t>(index),
                      {.row = row,
                       .error = std::make_exception_ptr(
                           op_.Annotate(error, block.addresses[row])),
                       .damage = error.code() == Code::kInvalidArgument ||
                                 error.code() == Code::kDataLoss});
}

Transform::Transform(OpInfo info, OpPtr input, Spec spec)
    : RowOp(std::move(info), std::move(input), RowMapping::kOneToOne),
      upgrade_(std::move(spec.upgrade)),
      ordinal_(spec.draws > 0 ? RandomOrdinal() : 0),
      arguments_(spec.describe(this->info())),
      steps_(schema(),
             [this, bind = std::move(spec.bind)](const Schema& fields) {
               return bind(this->info(), fields);
             }) {
  ChangeTraits().order.random_draws = spec.draws;
  if (steps_.known() != nullptr) SetSchema(steps_.known()->schema());
  if (spec.annotate) spec.annotate(ChangeRoles());
}

void Transform::Apply(Block& block, BufferPool& pool, int64_t epoch) const {
  if (block.columns.empty()) return;  // Only tombstones.
  OpMeter* meter = MeterOf(*this);
  const OpSpan span(meter);
  try {
    const std::shared_ptr<const Step> step = StepFor(block.schema);
    if (!step->TakesPending()) MaterializeColumns(block, pool);
    const auto before =
        step->TakesPending() ? PendingWorkOf(block) : PendingList();
    step->Apply(block, ContextFor(pool, epoch));
    block.schema = step->schema();
    if (meter == nullptr) return;
    CountRows(block, *meter);
    if (HasOtherPendingWork(block, before))
      CpuTimeTracker::Current()->NoteDeferred();
  } catch (const std::exception&) {
    block.FailEveryRow(info().AnnotateCurrent());
  }
}

std::unique_ptr<Stage> Transform::Open(const OpenArgs& args) const {
  return OpenFused(*this, args, nullptr);
}

TransformChain::TransformChain(const Op& last, Reach reach) : input_(&last) {
  while (const auto* transform = dynamic_cast<const Transform*>(input_)) {
    if (reach == Reach::kCheap && transform->IsCostly()) break;
    if (reach == Reach::kDeferrable && !transform->IsDeferrable()) break;
    transforms_.insert(transforms_.begin(), transform);
    input_ = &transform->feeder();
  }
}

bool TransformChain::IsCostly() const {
  return std::any_of(
      transforms_.begin(), transforms_.end(),
      [](const Transform* transform) { return transform->IsCostly(); });
}

void TransformChain::Apply(Block& block, BufferPool& pool,
                           int64_t epoch) const {
  ApplyLazily(block, pool, epoch);
  try {
    MaterializeColumns(block, pool);
  } catch (const std::exception&) {
    block.FailEveryRow(transforms_.back()->info().AnnotateCurrent());
  }
}

void TransformChain::ApplyLazily(Block& block, BufferPool& pool,
                                 int64_t epoch) const {
  for (const Transform* transform : transforms_)
    transform->Apply(block, pool, epoch);
}

}  // namespace pipeline::internal
