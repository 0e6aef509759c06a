#include "src/engine/transform_op.h"

#include <algorithm>
#include <utility>

#include "src/data/lazy_bytes.h"
#include "src/engine/op_metrics.h"

namespace pipeline::internal {
namespace {

using DeferredList = std::vector<std::shared_ptr<const DeferredWork>>;

DeferredList DeferredWorkOf(const Block& block) {
  DeferredList list;
  for (const Column& column : block.columns) {
    if (column.deferred()) list.push_back(column.deferred());
  }
  return list;
}

bool HasNewDeferredWork(const Block& block, const DeferredList& known) {
  return std::ranges::any_of(block.columns, [&](const Column& column) {
    return column.deferred() &&
           std::ranges::count(known, column.deferred()) == 0;
  });
}

}  // namespace

void MaterializeColumns(Block& block, BufferPool& pool) {
  // The time goes to the op that deferred the work.
  CpuTimeTracker* tracker = CpuTimeTracker::Current();
  OpMeter* deferrer = tracker != nullptr ? tracker->last_deferred() : nullptr;
  const OpSpan span(deferrer);
  if (deferrer != nullptr) tracker->TakeOverDeferred();
  for (size_t i = 0; i < block.columns.size(); ++i) block.Materialize(i, pool);
}

TransformOp::TransformOp(OpInfo info, OpPtr input, TransformSpec spec)
    : RowOp(std::move(info), std::move(input), RowMapping::kOneToOne),
      spec_(std::move(spec)),
      declared_{this->input(), ChangeRoles()},
      arguments_(spec_.declare(declared_)) {
  OpTraits& traits = ChangeTraits();
  traits.rows = declared_.rows;
  traits.order.random_draws = declared_.random_draws;
  traits.workers.too_large_to_send |= declared_.too_large_to_send;
  traits.resume.counts_rows = declared_.rows == RowMapping::kOneToMany;
  if (declared_.random_draws > 0) ordinal_ = RandomOrdinal();
  made_.emplace(schema(), [this](const Schema& fields) {
    return Make({fields, this->input().roles()});
  });
  const bool is_known = made_->known() != nullptr &&
                        declared_.infers != Declaration::Infers::kFields;
  SetSchema(is_known ? made_->known()->schema() : nullptr);
}

const TransformOp* TransformOp::IfFusable(const Op& op) {
  const auto* transform = dynamic_cast<const TransformOp*>(&op);
  return transform != nullptr && !transform->Infers() &&
                 op.traits().rows == RowMapping::kOneToOne
             ? transform
             : nullptr;
}

std::shared_ptr<const Transform> TransformOp::Make(TransformSetup setup) const {
  const std::shared_ptr<Transform> transform = spec_.make(setup);
  transform->schema_ = MakeSchema(std::move(setup.fields));
  return transform;
}

std::shared_ptr<const Transform> TransformOp::Infer(const Block& block) const {
  TransformFor(block.schema);  // Throws unless it can read the field.
  const ColumnView records = block.view(FieldIndex(*block.schema, field()));
  const bool is_list = !records.field().shape.empty();
  for (size_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) != nullptr || records.size(row) == 0) continue;
    try {
      std::optional<LazyBytes> file;
      return Make({*block.schema, input().roles(),
                   is_list ? records.value<std::string_view>(row)
                           : file.emplace(records, row).LoadAll()});
    } catch (const Error&) {
      continue;  // Apply() reports it.
    }
  }
  return nullptr;
}

std::optional<size_t> TransformOp::FindSample(const Block& block) const {
  for (size_t row = 0; row < block.rows() && !block.columns.empty(); ++row) {
    if (Infer(Slice(block, row, row + 1))) return row;
  }
  return std::nullopt;
}

PortableOp::Portability TransformOp::portability() const {
  Portability it = {.worth_sending = IsWorthSending(), .infers = Infers()};
  const auto* before = dynamic_cast<const MovableOp*>(&input());
  if (declared_.reads_parts && before != nullptr &&
      before->mobility().value_or(Mobility()).reads_files) {
    it.obstacle =
        "it reads only a part of each file, and a worker would be sent all of "
        "it. Store each span as a clip of its own.";
  } else if (FindInLineage(&OpTraits::collates) != nullptr ||
             traits().rows == RowMapping::kOneToMany ||
             !declared_.marked_padding.empty()) {
    it.obstacle =
        "it works on batches or packs, and they are made there. Do that work "
        "on single records, or in a map.";
  }
  return it;
}

void TransformOp::ApplyTo(Block& block, const ApplyArgs& args,
                          Context& context) const {
  if (Infers()) {
    const auto inferred = args.sample ? Infer(*args.sample) : nullptr;
    return ApplyInferred(block, context, args.epoch, inferred.get());
  }
  Apply(block, context, args.epoch);
  MaterializeColumns(block, context.pool());
}

void TransformOp::ApplyInferred(Block& block, Context& pass, int64_t epoch,
                                const Transform* inferred) const {
  TransformContext context(*this, pass, epoch);
  Apply(block, context, inferred);
  MaterializeColumns(block, context.pool());
  // Each row has an error of its own, and the fields must not count.
  if (inferred == nullptr) block.FailEveryRow(nullptr);
}

void TransformOp::Ask(OpenArgs& args) const {
  args.downstream.marked_padding.insert(declared_.marked_padding.begin(),
                                        declared_.marked_padding.end());
  if (declared_.reads_parts) args.downstream.lazy_files = {&input(), field()};
}

std::optional<StageState> TransformOp::Merge(
    const std::vector<StageState>& states) const {
  if (traits().rows != RowMapping::kOneToMany) return RowOp::Merge(states);
  if (states[0].empty() || states[0].Number("given") > 0) return std::nullopt;
  return MergeAlike(states);
}

std::optional<MovableOp::Mobility> TransformOp::mobility() const {
  const bool filters = traits().rows == RowMapping::kSubset;
  if (spec_.make_op == nullptr ||
      (!filters && traits().rows != RowMapping::kOneToOne))
    return std::nullopt;
  return Mobility{.drops = filters ? Drops::kAnything : Drops::kNothing,
                  .costly = IsCostly()};
}

std::optional<std::string> TransformOp::NameInInput(
    const std::string& field) const {
  const auto source = declared_.scalar_sources.find(field);
  if (source != declared_.scalar_sources.end()) return source->second;
  if (field == (to().empty() ? declared_.field : to())) return std::nullopt;
  if (schema() && input().schema()) {
    const Field& own = (*schema())[FieldIndex(*schema(), field)];
    if (std::ranges::count(*input().schema(), own) == 0) return std::nullopt;
  }
  return field;
}

void TransformOp::Apply(Block& block, Context& pass, int64_t epoch) const {
  TransformContext context(*this, pass, epoch);
  Apply(block, context, nullptr);
}

void TransformOp::Apply(Block& block, TransformContext& context,
                        const Transform* inferred) const {
  if (block.columns.empty()) return;  // Only tombstones.
  OpMeter* meter = MeterOf(*this);
  const OpSpan span(meter);
  try {
    const std::shared_ptr<const Transform> made =
        inferred != nullptr ? nullptr : TransformFor(block.schema);
    const Transform& transform = made ? *made : *inferred;
    if (!transform.AcceptsDeferred()) MaterializeColumns(block, context.pool());
    const DeferredList before = DeferredWorkOf(block);
    transform.Apply(block, context);
    block.schema = transform.schema();
    if (meter == nullptr) return;
    if (meter->fusable) CountRows(block, *meter);
    if (HasNewDeferredWork(block, before))
      CpuTimeTracker::Current()->NoteDeferred();
  } catch (const std::exception&) {
    block.FailEveryRow(info().AnnotateCurrent());
  }
}

TransformChain::TransformChain(const Op& last, Reach reach,
                               const Placement* placement)
    : input_(&last) {
  while (const TransformOp* op = TransformOp::IfFusable(*input_)) {
    if (reach == Reach::kNone) break;
    if (placement != nullptr && placement->Has(*op)) break;
    if (reach == Reach::kCheap && op->IsWorthSending()) break;
    if (reach == Reach::kDeferrable && !op->IsDeferrable()) break;
    ops_.insert(ops_.begin(), op);
    input_ = &op->feeder();
  }
}

bool TransformChain::IsCostly() const {
  return std::ranges::any_of(ops_, &TransformOp::IsCostly);
}

OpenArgs TransformChain::ForInput(OpenArgs args) const {
  for (size_t i = ops_.size(); i-- > 0;) ops_[i]->Ask(args);
  return args;
}

void TransformChain::Apply(Block& block, Context& pass, int64_t epoch) const {
  ApplyLazily(block, pass, epoch);
  try {
    MaterializeColumns(block, pass.pool());
  } catch (const std::exception&) {
    block.FailEveryRow(ops_.back()->info().AnnotateCurrent());
  }
}

void TransformChain::ApplyLazily(Block& block, Context& pass,
                                 int64_t epoch) const {
  for (const TransformOp* op : ops_) op->Apply(block, pass, epoch);
}

}  // namespace pipeline::internal
