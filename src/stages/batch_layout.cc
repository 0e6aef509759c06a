#include "src/stages/batch_layout.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "src/core/fail.h"
#include "src/core/tensors.h"
#include "src/queues/pending.h"
#include "src/runtime/delivery.h"
#include "src/runtime/op.h"
#include "src/stages/pack.h"

namespace pipeline::internal {
namespace {

size_t VariableFieldIndex(const Schema& schema, const std::string& name,
                          std::string_view option) {
  const size_t index = FieldIndex(schema, name);
  if (VariableAxes(schema[index]) == 0) {
    FailArgument("The option {} names {}, whose size does not vary.", option,
                 FieldString(schema[index]));
  }
  return index;
}

Tensor PaddingValue(const Scalar& value, const Field& field) {
  try {
    return ScalarToTensor(value, field.dtype);
  } catch (const Error& error) {
    FailArgument("Cannot pad the field {}. {}", Quote(field.name),
                 error.message());
  }
}

int64_t CheckedMultiple(int64_t multiple) {
  if (multiple < 1 || multiple > INT32_MAX) {
    FailArgument("multiple_of is {}, but must be from 1 to {}.", multiple,
                 INT32_MAX);
  }
  return multiple;
}

int64_t RoundUp(int64_t size, int64_t multiple) {
  return multiple == 1 ? size : (size + multiple - 1) / multiple * multiple;
}

void CheckDistinct(const std::vector<std::string>& names,
                   std::string_view option) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) {
      FailArgument("The option {} names {} twice.", option, Quote(name));
    }
  }
}

// A column at a time, in loops so short that their cache misses overlap.
// Only an error or a random step needs any address but the first.
Block ViewsOf(std::span<const RowRef> rows, bool addressed) {
  Block block(rows[0].block->schema);
  block.addresses.resize(rows.size());
  const size_t named = addressed ? rows.size() : 1;
  for (size_t i = 0; i < named; ++i) block.addresses[i] = rows[i].address();
  for (size_t i = 0; i < block.columns.size(); ++i) {
    Column& column = block.columns[i];
    column.cells.resize(rows.size());
    std::transform(
        rows.begin(), rows.end(), column.cells.begin(),
        [i](RowRef row) { return row.block->columns[i].cells[row.row]; });
    const size_t more = Column::MorePerRow((*block.schema)[i]);
    if (more == 0) continue;
    for (const RowRef row : rows) {
      const int64_t* first =
          &row.block->columns[i].more_extents[row.row * more];
      column.more_extents.insert(column.more_extents.end(), first,
                                 first + more);
    }
  }
  return block;
}

std::string RecordName(const Address& address, size_t row) {
  if (address.origin == nullptr) return fmt::format("row {}", row);
  const RecordPlace place = address.origin->PlaceOf(address);
  return fmt::format(
      "{} of {}, at offset {}",
      place.record < 0 ? "a record" : fmt::format("record {}", place.record),
      Quote(place.file), place.offset);
}

Column ColumnOf(const Field& field, const Filled& filled) {
  if (!filled.parcel) return Column::Of(field, filled.tensor);
  Column column;
  column.Append(field, reinterpret_cast<const char*>(filled.parcel.get()),
                filled.parcel->shape());
  column.owner = filled.parcel;
  column.bytes = filled.parcel->host_bytes();
  column.holds = Column::Holds::kParcels;
  return column;
}

// For the statistics. A ragged field has no `padded_rows`.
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

int64_t CheckedBatchSize(int64_t size) {
  if (size < 1) {
    FailArgument("A batch's size is {}, but must be at least 1.", size);
  }
  return size;
}

std::string BatchLayout::DescribeFields(
    const std::vector<std::string>& fields) {
  if (fields.empty()) FailArgument("fields must name at least one field.");
  CheckDistinct(fields, "fields");
  return fmt::format("fields=[{}]", Join(fields, Quote));
}

std::string BatchLayout::Describe(const BatchOptions& options) {
  if (!options.valid.empty() && options.drop_remainder) {
    FailArgument(
        "valid fills a short batch and drop_remainder drops it: choose one.");
  }
  if (options.max_batch_bytes < 1) {
    FailArgument("max_batch_bytes is {}, but must be at least 1.",
                 options.max_batch_bytes);
  }
  std::string text;
  const auto add_each = [&](const char* option, const auto& map,
                            const auto& show) {
    for (const auto& [field, value] : map) {
      text += fmt::format(", {}[{}]={}", option, Quote(field), show(value));
    }
  };
  if (options.pad) text += ", pad=" + ScalarString(*options.pad);
  add_each("pad", options.pad_by_field, ScalarString);
  add_each("shapes", options.shapes, ShapeString);
  if (CheckedMultiple(options.multiple_of) != 1)
    text += fmt::format(", multiple_of={}", options.multiple_of);
  add_each("multiple_of", options.multiple_of_by_field, CheckedMultiple);
  if (options.side == Side::kLeft) text += ", side=left";
  add_each("lengths", options.lengths, Quote);
  add_each("masks", options.masks, Quote);
  if (options.drop_remainder) text += ", drop_remainder";
  if (!options.valid.empty()) text += ", valid=" + Quote(options.valid);
  CheckDistinct(options.ragged, "ragged");
  if (!options.ragged.empty()) {
    text += fmt::format(", ragged=[{}]", Join(options.ragged, Quote));
  }
  return text;
}

PerSchema<BatchLayout> BatchLayout::For(const Op& input, Spec spec) {
  return {input.schema(), [inferred = !input.schema(),
                           cumulative = CumulativeLengthsName(input),
                           spec = std::move(spec)](const Schema& fields) {
            return std::make_shared<const BatchLayout>(fields, inferred,
                                                       cumulative, spec);
          }};
}

BatchLayout::BatchLayout(const Schema& input, bool inferred,
                         const std::string& cumulative, const Spec& spec)
    : inferred_(inferred),
      has_shapes_(!spec.options.shapes.empty()),
      valid_(!spec.options.valid.empty()),
      max_batch_bytes_(spec.options.max_batch_bytes) {
  for (const std::string& name : spec.length_fields) {
    const size_t i = VariableFieldIndex(input, name, "fields");
    const Shape& shape = input[i].shape;
    const size_t axis =
        std::find(shape.begin(), shape.end(), -1) - shape.begin();
    measures_.push_back({i, axis});
  }
  for (const Field& field : input) paddings_.push_back(Padding::Default(field));
  ChooseForms(input, cumulative, spec.options);
  ChoosePadding(input, spec.options);
  if (!inferred) {
    CheckAmbiguity(input, [&](size_t i) { return VariableAxes(input[i]) > 0; });
  }
  ChooseShapes(input, spec.options);
  ChooseSchema(input, spec);
}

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

void BatchLayout::ChooseForms(const Schema& input,
                              const std::string& cumulative,
                              const BatchOptions& options) {
  for (const Field& field : input) {
    const bool joined =
        !cumulative.empty() && field == Field{cumulative, DType::kInt32, {-1}};
    forms_.push_back(joined ? Form::kCumulative : Form::kPadded);
  }
  for (const std::string& name : options.ragged) {
    const size_t i = FieldIndex(input, name);
    if (input[i].shape.empty()) {
      FailArgument("The option ragged names {}, which is not an array.",
                   FieldString(input[i]));
    }
    forms_[ragged_.emplace_back(i)] = Form::kRagged;
  }
}

size_t BatchLayout::PaddedFieldIndex(const Schema& input,
                                     const std::string& name,
                                     std::string_view option) const {
  const size_t i = FieldIndex(input, name);
  if (forms_[i] != Form::kPadded) {
    FailArgument(
        "The option {} names {}, which is not padded, since it {}.", option,
        Quote(name),
        forms_[i] == Form::kRagged ? "is ragged" : "holds cumulative lengths");
  }
  return i;
}

void BatchLayout::ChoosePadding(const Schema& input,
                                const BatchOptions& options) {
  for (const auto& [name, value] : options.pad_by_field) {
    const size_t i = PaddedFieldIndex(input, name, "pad");
    paddings_[i].value = PaddingValue(value, input[i]);
  }
  for (size_t i = 0; i < input.size(); ++i) {
    const Field& field = input[i];
    paddings_[i].side = options.side;
    if (VariableAxes(field) == 0 || forms_[i] != Form::kPadded) continue;
    if (options.pad_by_field.contains(field.name)) continue;
    if (!options.pad) {
      if (IsInteger(field.dtype)) unset_.push_back(i);
    } else if (IsString(field.dtype) ==
               std::holds_alternative<std::string>(*options.pad)) {
      paddings_[i].value = PaddingValue(*options.pad, field);
    } else if (!IsString(field.dtype)) {
      FailArgument("Cannot pad the field {} with a string.",
                   FieldString(field));
    }
  }
}

void BatchLayout::CheckAmbiguity(
    const Schema& input, const std::function<bool(size_t)>& varies) const {
  size_t variable_integers = 0;
  for (size_t i = 0; i < input.size(); ++i) {
    if (forms_[i] != Form::kPadded) continue;
    if (IsInteger(input[i].dtype) && varies(i)) ++variable_integers;
  }
  std::vector<std::string> unset;
  for (const size_t i : unset_) {
    if (varies(i)) unset.push_back(input[i].name);
  }
  if (variable_integers > 1 && !unset.empty()) {
    FailArgument(
        "Several integer fields vary in size, so each needs its own padding "
        "value. pad has none for {}.",
        Join(unset, Quote));
  }
}

void BatchLayout::ChooseShapes(const Schema& input,
                               const BatchOptions& options) {
  for (size_t i = 0; i < input.size(); ++i) {
    if (forms_[i] == Form::kPadded)
      paddings_[i].multiple_of = options.multiple_of;
  }
  for (const auto& [name, multiple] : options.multiple_of_by_field) {
    VariableFieldIndex(input, name, "multiple_of");
    paddings_[PaddedFieldIndex(input, name, "multiple_of")].multiple_of =
        multiple;
  }
  for (const auto& [name, shape] : options.shapes) {
    const size_t i = PaddedFieldIndex(input, name, "shapes");
    Shape& padded = paddings_[i].shape;
    const auto holds = [](int64_t asked, int64_t own) {
      return asked == -1 || asked >= std::max<int64_t>(own, 0);
    };
    if (!std::equal(shape.begin(), shape.end(), padded.begin(), padded.end(),
                    holds)) {
      FailArgument("The field {} cannot be padded to the shape {}.",
                   FieldString(input[i]), ShapeString(shape));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) padded[axis] = shape[axis];
    }
  }
}

void BatchLayout::ChooseSchema(const Schema& input, const Spec& spec) {
  const BatchOptions& options = spec.options;
  Schema fields;
  const auto stack = [&](const std::string& name, DType dtype, Shape shape) {
    shape.insert(shape.begin(),
                 options.drop_remainder || valid_ ? spec.size : -1);
    fields.push_back({name, dtype, std::move(shape)});
  };
  for (size_t i = 0; i < input.size(); ++i) {
    if (forms_[i] == Form::kPadded) {
      stack(input[i].name, input[i].dtype, paddings_[i].shape);
    } else {
      fields.push_back({input[i].name, input[i].dtype, {-1}});
    }
  }
  for (const size_t i : ragged_) {
    stack(input[i].name + std::string(kShapesSuffix), DType::kInt64,
          {std::ssize(input[i].shape)});
  }
  for (const auto& [field, name] : options.lengths) {
    lengths_.push_back(VariableFieldIndex(input, field, "lengths"));
    const auto axes =
        static_cast<int64_t>(VariableAxes(input[lengths_.back()]));
    stack(name, DType::kInt64, Shape(axes > 1 ? 1 : 0, axes));
  }
  for (const auto& [field, name] : options.masks) {
    VariableFieldIndex(input, field, "masks");
    const size_t i =
        masks_.emplace_back(PaddedFieldIndex(input, field, "masks"));
    Shape shape;
    for (size_t axis = 0; axis < input[i].shape.size(); ++axis) {
      if (input[i].shape[axis] < 0) shape.push_back(paddings_[i].shape[axis]);
    }
    stack(name, DType::kBool, std::move(shape));
  }
  if (valid_) stack(options.valid, DType::kBool, {});
  schema_ = MakeSchema(std::move(fields));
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
    const FieldFill fill(rows, i, rows.good_rows(), paddings[i]);
    const std::optional<size_t> row = fill.FirstMisfit();
    if (!row) continue;
    const Error error(
        Code::kInvalidArgument,
        fmt::format("The field {} has the shape {}, which is larger than the "
                    "batch's {}. Use a larger shape, or truncate the field.",
                    Quote(field.name), ShapeString(fill.RowShape(*row)),
                    ShapeString(paddings[i].shape)));
    rows.faults.insert(
        rows.faults.begin(),
        {*row, std::make_exception_ptr(op.Blame(error, rows.addresses[*row]))});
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

  if (Timesheet* sheet = Timesheet::Current()) sheet->TakeOnPutOff();
  std::vector<FieldFill> fills;
  fills.reserve(paddings.size());
  double bytes = 0;
  for (size_t i = 0; i < paddings.size(); ++i) {
    if (forms_[i] != Form::kPadded) SettleColumn(rows, i, context.pool);
    const FieldFill& fill = fills.emplace_back(rows, i, count, paddings[i]);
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
  if (inferred_ && !unset_.empty()) {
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
                          const RegroupOp& op, const Context& context,
                          int64_t epoch) const {
  Block gathered =
      ViewsOf(rows, has_shapes_ || frame.length || !op.postponed().empty());
  op.postponed().ApplyLazily(gathered, context.pool(), epoch);
  if (gathered.faults.empty()) MarkMisfit(gathered, frame, op.info());
  if (gathered.faults.empty()) {
    return Fill(gathered, rows.size(), frame, Delivery::FillFor(op, context),
                rows);
  }
  Block failed(schema_);
  failed.AppendTombstone({}, gathered.faults[0]);
  return failed;
}

}  // namespace pipeline::internal
