#include "src/stages/batch/pack_layout.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/pad.h"
#include "kernels/prefetch.h"
#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/stages/batch/padding_rules.h"

namespace pipeline::internal {
namespace {

// Small, so that a batch downstream finds the rows in the cache.
constexpr size_t kPackedBlockBytes = size_t{256} << 10;
constexpr size_t kMaxPackedRows = 1024;

Tensor ValueFor(const Scalar& value, const Field& field,
                std::string_view option) {
  try {
    return ScalarToTensor(value, field.dtype);
  } catch (const Error& error) {
    FailArgument("The option {} does not suit the field {}. {}", option,
                 Quote(field.name), error.message());
  }
}

// Writes `count` copies of a scalar.
void Repeat(const void* value, size_t bytes, int64_t count, char* out) {
  if (count == 1) {
    std::memcpy(out, value, bytes);
  } else if (count > 1) {
    PadRows({.rows = {},
             .row_shapes = {},
             .padded_shape = {&count, 1},
             .batch_rows = 1},
            bytes, value, out);
  }
}

void Repeat(const Tensor& value, int64_t count, char* out) {
  Repeat(value.data(), value.byte_size(), count, out);
}

bool IsSigned(DType dtype) {
  return dtype == DType::kInt8 || dtype == DType::kInt16 ||
         dtype == DType::kInt32 || dtype == DType::kInt64;
}

Tensor PaddingMark(const Field& field) {
  if (!IsSigned(field.dtype)) {
    FailArgument("For next_token, cast {} to int64 before it is packed.",
                 FieldString(field));
  }
  return ScalarToTensor(kIgnoredLabel, field.dtype);
}

}  // namespace

Role RoleToPack(const Schema* input, const Roles& roles,
                const std::string& name) {
  Role role = roles.Of(name);
  const Field* field =
      input != nullptr ? &(*input)[FieldIndex(*input, name)] : nullptr;
  if (field != nullptr && field->shape.empty())
    role.token = TokenRole::kPerRecord;
  if (role.token != TokenRole::kPerRecord) return role;
  // 0 would be the first input of a mix.
  role.padding = int64_t{field == nullptr || IsSigned(field->dtype) ? -1 : 0};
  return role;
}

std::optional<Scalar> PackPadding(const PackOptions& options, const Role& role,
                                  const std::string& name) {
  const auto own = options.pad_by_field.find(name);
  if (own != options.pad_by_field.end()) return own->second;
  const bool has_own =
      role.is_predicted() || role.token == TokenRole::kPerRecord;
  return options.pad && !has_own ? options.pad : role.padding;
}

PackLayout::PackLayout(const Schema& input, const Roles& roles,
                       const std::vector<std::string>& fields, int64_t length,
                       const PackOptions& options)
    : length_(length),
      positions_(!options.positions.empty()),
      segments_(!options.segments.empty()),
      cumulative_lengths_(!options.cumulative_lengths.empty()) {
  for (const std::string& name : fields) FieldIndex(input, name);
  for (const auto& item : options.pad_by_field) FieldIndex(input, item.first);
  Schema output = input;
  size_t integers = 0;
  std::vector<std::string> unset;  // Those that were given no padding.
  const Field* labels = nullptr;   // If they were given none of their own.
  for (Field& field : output) {
    if (std::find(fields.begin(), fields.end(), field.name) == fields.end()) {
      FailArgument(
          "The field {} is not among those to pack, and would be lost. List "
          "it, or remove it with select.",
          Quote(field.name));
    }
    if (IsString(field.dtype)) {
      FailArgument("Only arrays of numbers can be packed, and not {}.",
                   FieldString(field));
    }
    const Role role = RoleToPack(&input, roles, field.name);
    const std::optional<Scalar> value = PackPadding(options, role, field.name);
    packed_.push_back(
        {field, ValueFor(value.value_or(int64_t{0}), field, "pad")});
    // Or a record's first token would be predicted from the record before.
    if (role.token == TokenRole::kLabels)
      packed_.back().first = ValueFor(kIgnoredLabel, field, "first");
    if (field.shape.empty()) {
      // -1, or a class, would count in a loss for every token.
      if (IsLabels(field) && !options.pad_by_field.contains(field.name))
        labels = &field;
      field.shape = {length};
      continue;
    }
    arrays_.push_back(packed_.size() - 1);
    if (role.token == TokenRole::kLabels && field.dtype == DType::kInt64)
      labels_ = arrays_.back();
    if (field.shape[0] >= 0 && VariableAxes(field) > 0) {
      FailArgument(
          "Records are packed along their first axis, but {} varies on "
          "another. Transpose it.",
          FieldString(field));
    }
    if (IsLabels(field) && !options.pad_by_field.contains(field.name) &&
        !(value && IsNegative(*value)) && (!value || input.size() > 1)) {
      labels = &field;
    }
    if (IsInteger(field.dtype)) ++integers;
    if (IsInteger(field.dtype) && !value) unset.push_back(field.name);
    field.shape[0] = length;
  }
  if (arrays_.empty()) {
    FailArgument("Only arrays of numbers can be packed, and not {} alone.",
                 FieldString(input[0]));
  }
  if (integers > 1 && !unset.empty()) FailSharedDefault(unset);
  if (labels != nullptr) FailLabelsPadding(*labels);
  for (const auto& [name, value] : options.first) {
    Packed& packed = packed_[FieldIndex(input, name)];
    packed.first = ValueFor(value, packed.field, "first");
  }
  if (positions_) {
    output.push_back({options.positions, DType::kInt64, {length}});
  }
  if (segments_) output.push_back({options.segments, DType::kInt64, {length}});
  if (cumulative_lengths_) {
    output.push_back({options.cumulative_lengths, DType::kInt32, {-1}});
  }
  schema_ = MakeSchema(std::move(output));
}

bool PackLayout::TruncatingLosesLabels(RowRef record) const {
  if (!labels_) return false;
  const ColumnView labels = record.block->view(*labels_);
  // A record's first token is never a target.
  for (int64_t i = 1; i < length_; ++i) {
    if (labels.value<int64_t>(record.row, i) != kIgnoredLabel) return false;
  }
  return true;
}

std::string PackLayout::Disagreement(RowRef record) const {
  const size_t one = arrays_[0];
  const size_t other = *std::ranges::find_if(arrays_, [&](size_t i) {
    return LengthOf(record, i) != LengthOf(record, one);
  });
  return fmt::format(
      "Packed fields must be of one length, but {} has {} and {} has {}.",
      Quote(packed_[one].field.name), LengthOf(record, one),
      Quote(packed_[other].field.name), LengthOf(record, other));
}

void PackLayout::NoteEnded(const Address& address, std::span<const Segment> row,
                           UndeliveredRecords& undelivered) {
  std::vector<Address> ended;
  for (const Segment& segment : row) {
    if (segment.last) ended.push_back(segment.record.address());
  }
  undelivered.Join(address, ended);
}

Shape PackLayout::RowShape(RowRef record, size_t i) const {
  Shape shape = record.block->view(i).shape(record.row);
  if (shape.empty()) return {length_};
  shape[0] = length_;
  return shape;
}

void PackLayout::GetLengths(const Block& block,
                            std::vector<int64_t>& lengths) const {
  lengths.assign(block.rows(), 0);
  block.view(arrays_[0]).RaiseToLengths(0, lengths);
  for (size_t i = 1; i < arrays_.size(); ++i) {
    const ColumnView other = block.view(arrays_[i]);
    for (size_t row = 0; row < lengths.size(); ++row) {
      if (other.length(row) != lengths[row]) lengths[row] = -1;
    }
  }
}

size_t PackLayout::RowsPerBlock(RowRef record) const {
  size_t bytes =
      length_ * sizeof(int64_t) * ((positions_ ? 1 : 0) + (segments_ ? 1 : 0));
  for (size_t i = 0; i < packed_.size(); ++i) {
    bytes += ElementCount(RowShape(record, i)) * packed_[i].padding.byte_size();
  }
  return std::clamp<size_t>(kPackedBlockBytes / std::max<size_t>(bytes, 1), 1,
                            kMaxPackedRows);
}

std::optional<Error> PackLayout::Mismatch(std::span<const Segment> row,
                                          const OpInfo& op) const {
  for (size_t i = 0; i < packed_.size(); ++i) {
    if (VariableAxes((*schema_)[i]) == 0) continue;
    const Shape wanted = RowShape(row[0].record, i);
    for (const Segment& segment : row.subspan(1)) {
      const Shape shape = RowShape(segment.record, i);
      if (shape == wanted) continue;
      const std::string message = fmt::format(
          "Packed records may differ only on their first axis, but after that "
          "the field {} has the shape {}, where another record has {}.",
          Quote(packed_[i].field.name),
          ShapeString({shape.begin() + 1, shape.end()}),
          ShapeString({wanted.begin() + 1, wanted.end()}));
      return op.Annotate(Error(Code::kInvalidArgument, message),
                         segment.record.address());
    }
  }
  return std::nullopt;
}

Block PackLayout::Fill(const PackPlan& plan,
                       std::span<const std::string> marked, const OpInfo& op,
                       Context& context) const {
  BufferPool& pool = context.pool();
  Block block(schema_);
  std::optional<Error> error;
  while (block.rows() < plan.rows()) {
    const std::span<const Segment> row = plan.Row(block.rows());
    error = Mismatch(row, op);
    if (error) break;
    Address& address = block.addresses.emplace_back(row[0].record.address());
    if (row[0].begin > 0) {  // A long record begins several rows.
      address.copy = static_cast<uint32_t>(
          Hash({address.copy, static_cast<uint64_t>(row[0].begin)}));
    }
    if (context.undelivered().used())
      NoteEnded(address, row, context.undelivered());
  }
  const size_t rows = block.rows();
  const std::span<const Segment> placed(plan.segments.data(),
                                        rows > 0 ? plan.row_ends[rows - 1] : 0);
  int64_t real = 0;
  for (const Segment& segment : placed) real += segment.size;
  NotePadding(static_cast<int64_t>(rows) * length_, real);
  if (TracesLengths()) {
    std::vector<int64_t> lengths;
    for (const Segment& segment : placed) {
      if (segment.begin == 0)
        lengths.push_back(LengthOf(segment.record, arrays_[0]));
    }
    NoteLengths(packed_[arrays_[0]].field.name, lengths);
  }
  size_t i = 0;
  for (; i < packed_.size(); ++i) {
    const Field& field = packed_[i].field;
    std::optional<Tensor> mark;
    if (real < static_cast<int64_t>(rows) * length_ &&
        std::ranges::count(marked, field.name) > 0)
      mark = op.Annotating([&] { return PaddingMark(field); });
    const Tensor& padding = mark ? *mark : packed_[i].padding;
    block.columns[i] = field.shape.empty()
                           ? Repeated(plan, rows, i, padding, pool)
                           : Values(plan, rows, i, padding, pool);
  }
  for (const bool positions : {true, false}) {
    if (!(positions ? positions_ : segments_)) continue;
    block.columns[i] = Numbering(plan, rows, i, positions, pool);
    ++i;
  }
  if (cumulative_lengths_) {
    block.columns[i] = CumulativeLengths(plan, rows, pool);
  }
  if (error) {
    block.AppendTombstone({}, {.error = std::make_exception_ptr(*error)});
  }
  return block;
}

Column PackLayout::Values(const PackPlan& plan, size_t rows, size_t i,
                          const Tensor& padding, BufferPool& pool) const {
  const Packed& packed = packed_[i];
  const size_t element_size = packed.padding.byte_size();
  ColumnBuilder column((*schema_)[i], rows, &pool);
  for (size_t row = 0; row < rows; ++row) {
    const Shape shape = RowShape(plan.Row(row)[0].record, i);
    char* out = column.Allocate(row, shape);
    const int64_t step = ElementCount(shape) / length_;  // In elements.
    if (step == 0) continue;
    const size_t step_bytes = step * element_size;
    const std::span<const Segment> segments = plan.Row(row);
    const auto bytes_of = [&](size_t index) {
      const Segment& segment = segments[index];
      const char* data = segment.record.block->view(i).data(segment.record.row);
      return std::string_view(data + segment.begin * step_bytes,
                              segment.size * step_bytes);
    };
    Prefetcher ahead(segments.size(), bytes_of);
    int64_t room = length_;
    for (size_t index = 0; index < segments.size(); ++index) {
      ahead.Reading(index);
      const std::string_view in = bytes_of(index);
      std::memcpy(out, in.data(), in.size());
      if (packed.first) Repeat(*packed.first, step, out);
      out += in.size();
      room -= segments[index].size;
    }
    Repeat(padding, room * step, out);
  }
  return column.Finish();
}

Column PackLayout::Repeated(const PackPlan& plan, size_t rows, size_t i,
                            const Tensor& padding, BufferPool& pool) const {
  const std::optional<Tensor>& first = packed_[i].first;
  const size_t bytes = padding.byte_size();
  ColumnBuilder column((*schema_)[i], rows, &pool);
  char* out = column.AllocateRows();
  for (size_t row = 0; row < rows; ++row) {
    int64_t room = length_;
    for (const Segment& segment : plan.Row(row)) {
      const RowRef record = segment.record;
      Repeat(record.block->view(i).data(record.row), bytes, segment.size, out);
      if (first) Repeat(*first, 1, out);
      out += segment.size * bytes;
      room -= segment.size;
    }
    Repeat(padding, room, out);
    out += room * bytes;
  }
  return column.Finish();
}

Column PackLayout::Numbering(const PackPlan& plan, size_t rows, size_t i,
                             bool positions, BufferPool& pool) const {
  ColumnBuilder column((*schema_)[i], rows, &pool);
  auto* out = reinterpret_cast<int64_t*>(column.AllocateRows());
  for (size_t row = 0; row < rows; ++row) {
    int64_t* const end = out + length_;
    int64_t number = 0;
    for (const Segment& segment : plan.Row(row)) {
      const int64_t size = segment.size;
      if (positions) {
        std::iota(out, out + size, int64_t{0});
      } else {
        std::fill_n(out, size, ++number);
      }
      out += size;
    }
    std::fill(std::exchange(out, end), end, 0);
  }
  return column.Finish();
}

Column PackLayout::CumulativeLengths(const PackPlan& plan, size_t rows,
                                     BufferPool& pool) const {
  ColumnBuilder column(schema_->back(), rows, &pool);
  std::vector<int32_t> ends;
  for (size_t row = 0; row < rows; ++row) {
    ends.assign(1, 0);
    for (const Segment& segment : plan.Row(row))
      ends.push_back(static_cast<int32_t>(ends.back() + segment.size));
    if (ends.back() < length_) ends.push_back(static_cast<int32_t>(length_));
    column.Copy(row, ends.data(), std::array{std::ssize(ends)});
  }
  return column.Finish();
}

}  // namespace pipeline::internal
