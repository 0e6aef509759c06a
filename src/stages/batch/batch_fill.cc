// Making a batch by a BatchLayout.

#include <algorithm>
#include <numeric>

#include "src/base/fail.h"
#include "src/collate/deferred_conversion.h"
#include "src/data/tensors.h"
#include "src/stages/batch/batch_layout.h"

namespace pipeline::internal {
namespace {

int64_t RoundUp(int64_t size, int64_t multiple) {
  return multiple == 1 ? size : (size + multiple - 1) / multiple * multiple;
}

// The rows as a block that keeps nothing alive. Only errors and random steps
// need each row's address, so unless it is `addressed` only the first has one.
Block ViewsOf(std::span<const RowRef> rows, bool addressed) {
  Block block(rows[0].block->schema);
  block.addresses.resize(rows.size());
  const size_t named = addressed ? rows.size() : 1;
  for (size_t i = 0; i < named; ++i) block.addresses[i] = rows[i].address();
  std::vector<RowRange> ranges(rows.size());
  std::transform(rows.begin(), rows.end(), ranges.begin(), [](RowRef row) {
    return RowRange{row.block, static_cast<uint32_t>(row.row), 1};
  });
  for (size_t i = 0; i < block.columns.size(); ++i) {
    ColumnBuilder column((*block.schema)[i], rows.size());
    column.Gather(i, ranges, {});
    block.columns[i] = column.Finish();
  }
  return block;
}

std::string RecordName(const Address& address, size_t row) {
  if (address.origin == nullptr) return fmt::format("row {}", row);
  const RecordPlace place = address.origin->PlaceOf(address);
  return fmt::format(
      "{} of {}{}",
      place.record < 0 ? "a record" : fmt::format("record {}", place.record),
      Quote(place.file),
      place.offset < 0 ? "" : fmt::format(", at offset {}", place.offset));
}

Column ColumnOf(const Field& field, const Filled& filled) {
  if (!filled.staged) return Column::Of(field, filled.tensor);
  ColumnBuilder column(field, 1);
  column.SetShape(0, filled.staged->shape());
  column.SetHandles(Column::Kind::kStagedTransfers, filled.staged.get(), 0, 1,
                    filled.staged, filled.staged->host_bytes());
  return column.Finish();
}

// Reports lengths and padding to the statistics. `padded_rows` is 0 for a
// ragged field.
void NoteFill(const Field& field, const FieldFill& fill, size_t padded_rows) {
  const auto axis = std::find(field.shape.begin(), field.shape.end(), -1);
  const std::span<const int64_t> sizes = fill.row_shapes();
  if (axis == field.shape.end() || sizes.empty()) return;
  const size_t rank = field.shape.size();
  NoteLengths(field.name, sizes.subspan(axis - field.shape.begin()), rank);
  // In floating point, since the batch may yet be refused as too large.
  auto values = static_cast<double>(padded_rows);
  for (const int64_t size : fill.padded_shape())
    values *= static_cast<double>(size);
  if (values == 0 || values > 1e15) return;
  int64_t real = 0;
  if (rank == 1) real = std::reduce(sizes.begin(), sizes.end());
  for (size_t i = 0; rank > 1 && i < sizes.size(); i += rank) {
    real += std::accumulate(&sizes[i], &sizes[i] + rank, int64_t{1},
                            std::multiplies());
  }
  NotePadding(static_cast<int64_t>(values), real);
}

}  // namespace

// Cumulative lengths index the flattened batch only if its rows are as wide as
// they were packed.
void BatchLayout::CheckUnpadded(const Schema& input,
                                const std::vector<FieldFill>& fills) const {
  const Field* padded = nullptr;
  for (size_t i = 0; i < input.size(); ++i) {
    if (forms_[i] != Form::kPadded || input[i].shape.empty()) continue;
    if (!fills[i].NeedsPadding()) return;
    padded = &input[i];
  }
  if (padded == nullptr) return;
  FailArgument(
      "Padding the packed field {} would make the cumulative lengths wrong. "
      "Pack to the width that the batch should have.",
      Quote(padded->name));
}

void BatchLayout::GetLengths(const Block& block,
                             std::vector<int64_t>& lengths) const {
  lengths.assign(block.rows(), 0);
  for (const Measure measure : measures_)
    block.view(measure.field).RaiseToLengths(measure.axis, lengths);
}

int64_t BatchLayout::PaddedLength(RowRef row) const {
  int64_t length = 0;
  for (const Measure& measure : measures_) {
    const Padding& padding = paddings_[measure.field];
    const int64_t fixed = padding.shape[measure.axis];
    length = std::max(
        length,
        fixed >= 0 ? fixed : RoundUp(measure.Of(row), padding.multiple_of));
  }
  return length;
}

std::vector<Padding> BatchLayout::PaddingsTo(int64_t length) const {
  std::vector<Padding> paddings = paddings_;
  const auto fix = [&](size_t i, size_t axis) {
    int64_t& size = paddings[i].shape[axis];
    if (size < 0 && forms_[i] == Form::kPadded) {
      size = RoundUp(length, paddings[i].multiple_of);
    }
  };
  for (const Measure& measure : measures_) fix(measure.field, measure.axis);
  for (size_t i = 0; i < paddings.size() && !inferred_; ++i) {
    for (size_t axis = 0; axis < paddings[i].shape.size(); ++axis) fix(i, axis);
  }
  return paddings;
}

void BatchLayout::MarkMisfit(Block& rows, const BatchFrame& frame,
                             const OpInfo& op) const {
  const auto framed =
      frame.length ? PaddingsTo(*frame.length) : std::vector<Padding>();
  const std::vector<Padding>& paddings = frame.length ? framed : paddings_;
  for (size_t i = 0; i < paddings.size(); ++i) {
    const Field& field = (*rows.schema)[i];
    if (paddings[i].shape == field.shape) continue;
    const FieldFill fill(rows.view(i), rows.good_rows(), paddings[i]);
    const std::optional<size_t> row = fill.FirstMisfit();
    if (!row) continue;
    const Error error(
        Code::kInvalidArgument,
        fmt::format("The field {} has the shape {}, which is larger than the "
                    "batch's {}. Use a larger shape, or truncate the field.",
                    Quote(field.name), ShapeString(fill.RowShape(*row)),
                    ShapeString(paddings[i].shape)));
    rows.faults.insert(rows.faults.begin(),
                       {*row, std::make_exception_ptr(
                                  op.Annotate(error, rows.addresses[*row]))});
  }
}

Block BatchLayout::Fill(Block& rows, size_t count, const BatchFrame& frame,
                        const FillContext& context,
                        std::span<const RowRef> scattered) const {
  const auto framed =
      frame.length ? PaddingsTo(*frame.length) : std::vector<Padding>();
  const std::vector<Padding>& paddings = frame.length ? framed : paddings_;
  const size_t batch_rows = valid_ ? frame.size : count;
  Block batch(schema_);
  batch.addresses.push_back(rows.addresses[0]);
  size_t next = 0;
  const auto add = [&](const Filled& filled) {
    batch.columns[next] = ColumnOf((*schema_)[next], filled);
    ++next;
  };

  const auto name_row = [&](size_t row) {
    return RecordName(
        scattered.empty() ? rows.addresses[row] : scattered[row].address(),
        row);
  };

  if (CpuTimeTracker* tracker = CpuTimeTracker::Current())
    tracker->TakeOverDeferred();
  std::vector<FieldFill> fills;
  fills.reserve(paddings.size());
  double bytes = 0;
  for (size_t i = 0; i < paddings.size(); ++i) {
    if (forms_[i] != Form::kPadded || !CanFill(context.backend, rows.view(i)))
      rows.Materialize(i, context.pool);
    const FieldFill& fill =
        fills.emplace_back(rows.view(i), count, paddings[i]);
    if (forms_[i] != Form::kCumulative) {
      NoteFill((*rows.schema)[i], fill,
               forms_[i] == Form::kPadded ? batch_rows : 0);
    }
    switch (forms_[i]) {
      case Form::kPadded:
        bytes =
            fill.CheckedBytes(bytes, batch_rows, max_batch_bytes_, name_row);
        add(fill.Values(batch_rows, context, !scattered.empty()));
        break;
      case Form::kRagged:
        add({fill.Flat(context.pool)});
        break;
      case Form::kCumulative:
        add({fill.Cumulative(batch_rows)});
        break;
    }
  }
  if (std::count(forms_.begin(), forms_.end(), Form::kCumulative) > 0) {
    CheckUnpadded(*rows.schema, fills);
  }
  if (inferred_ && !(unset_.empty() && labels_.empty() && features_.empty() &&
                     class_ids_.empty())) {
    CheckAmbiguity(*rows.schema,
                   [&](size_t i) { return fills[i].NeedsPadding(); });
  }
  for (const size_t i : ragged_) add({fills[i].Shapes(batch_rows)});
  for (const size_t i : lengths_) add({fills[i].Lengths(batch_rows)});
  for (const size_t i : masks_) add(fills[i].Mask(batch_rows, context));
  if (valid_) {
    Tensor valid(DType::kBool, {static_cast<int64_t>(batch_rows)});
    std::fill_n(valid.flat<bool>().begin(), count, true);
    add({valid});
  }
  return batch;
}

Block BatchLayout::Gather(std::span<const RowRef> rows, const BatchFrame& frame,
                          const RegroupOp& op, Context& context,
                          int64_t epoch) const {
  UndeliveredRecords& undelivered = context.undelivered();
  Block gathered =
      ViewsOf(rows, has_shapes_ || frame.length || !op.deferred().empty() ||
                        undelivered.used());
  undelivered.Join(gathered.addresses[0], gathered.addresses);
  op.deferred().ApplyLazily(gathered, context, epoch);
  if (gathered.faults.empty()) MarkMisfit(gathered, frame, op.info());
  if (gathered.faults.empty()) {
    return Fill(gathered, rows.size(), frame, FillContextFor(op, context),
                rows);
  }
  Block failed(schema_);
  failed.AppendTombstone({}, gathered.faults[0]);
  return failed;
}

}  // namespace pipeline::internal
