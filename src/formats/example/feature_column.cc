#include "src/formats/example/feature_column.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/pad.h"
#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/data/tensors.h"
#include "src/text/json_parser.h"
#include "src/text/json_syntax.h"

namespace pipeline::internal {

FeatureSpec::FeatureSpec(const std::string& name, const Feature& feature)
    : field{name, feature.dtype, feature.shape},
      shape(feature.shape),
      kind(FeatureView::KindOf(feature.dtype)) {
  if (kind == FeatureKind::kNone) {
    FailArgument(
        "The feature {} cannot be {}: an Example holds int64, float32, and "
        "bytes or str.",
        Quote(name), DTypeName(feature.dtype));
  }
  if (feature.default_value) {
    default_value = ConvertDefault(*feature.default_value, field);
  }
}

FeatureColumn::FeatureColumn(const FeatureSpec& spec, const Field& field,
                             const Column& records, BufferPool& pool)
    : spec_(&spec),
      element_size_(DTypeSize(spec.field.dtype)),
      number_kind_(spec.kind),
      scalar_(field.shape.empty()),
      records_(&records),
      column_(field, records.rows(), &pool),
      shape_(spec.field.shape) {
  if (VariableAxes(field) == 0 && spec.shape.unit() == 1 &&
      spec.kind != FeatureKind::kBytes) {
    numbers_ = column_.AllocateRows();
  }
}

void FeatureColumn::Set(size_t row, const FeatureView& view,
                        size_t record_bytes) {
  const Cell values = Decode(view, record_bytes);
  if (numbers_ != nullptr) {
    std::memcpy(numbers_ + row * element_size_, values.data, element_size_);
  } else {
    column_.SetView(row, values.data, shape_);
  }
}

void FeatureColumn::SetSequence(size_t row, std::string_view entry,
                                FeatureView& view, FeatureColumn* lengths) {
  std::vector<Cell> steps;
  Shape step_shapes;
  int64_t widest = 0;
  view.ForEachStep(entry, [&] {
    const Cell values = steps.emplace_back(Decode(view, entry.size()));
    widest = std::max(widest, values.length);
    step_shapes.insert(step_shapes.end(), shape_.begin(), shape_.end());
  });
  Shape padded = spec_->field.shape;
  std::ranges::replace(padded, int64_t{-1}, widest);
  // Padding one long step among many short ones takes memory in the square of
  // the record's size.
  constexpr size_t kMaxPaddedBytes = size_t{2} << 30;
  const size_t step_bytes = ElementCount(padded) * element_size_;
  if (lengths != nullptr && !steps.empty() &&
      step_bytes > kMaxPaddedBytes / steps.size()) {
    FailArgument(
        "The sequence {} has {} steps, and padding each to {} would take more "
        "than the limit of 2 GiB.",
        Quote(spec_->field.name), steps.size(), ShapeString(padded));
  }
  const size_t bytes = steps.size() * step_bytes;
  char* out = column_.Reserve(bytes);
  const std::string_view zero;  // Its bits are also those of a number's zero.
  PadRows({RowPointers(steps), step_shapes, padded, steps.size()},
          element_size_, &zero, out);
  column_.Commit(bytes);
  padded.insert(padded.begin(), std::ssize(steps));
  column_.SetView(row, out, padded);
  if (lengths == nullptr) return;

  char* sizes = lengths->column_.Allocate(row, std::array{std::ssize(steps)});
  std::transform(steps.begin(), steps.end(), reinterpret_cast<int64_t*>(sizes),
                 [](Cell step) { return step.length; });
}

Cell FeatureColumn::Decode(const FeatureView& view, size_t record_bytes) {
  if (view.kind() == FeatureKind::kNone) return Missing();
  if (view.kind() != spec_->kind) {
    FailArgument("The feature {} holds {}, but {} was asked for.",
                 Quote(spec_->field.name), FeatureView::KindName(view.kind()),
                 DTypeName(spec_->field.dtype));
  }
  if (const char* floats = view.floats_in_place();
      floats != nullptr && Borrow(view.room() * sizeof(float), record_bytes)) {
    return Measure(floats, view.room());
  }
  if (spec_->kind == FeatureKind::kBytes) {
    strings_.resize(view.room());
    Cell values = Measure(strings_.data(), view.Decode(strings_.data()));
    Adopt(strings_, record_bytes);
    // A row of one string is copied out of `strings_` when it is set.
    if (!scalar_) {
      values.data =
          column_.Store({values.data, strings_.size() * element_size_}).data();
    }
    return values;
  }
  char* out = column_.Reserve(view.room() * element_size_);
  const size_t count = view.Decode(out);
  column_.Commit(count * element_size_);
  return Measure(out, count);
}

Cell FeatureColumn::Missing() {
  if (const std::optional<Tensor>& value = spec_->default_value) {
    if (!std::exchange(keeps_default_, true)) column_.Keep(value->owner());
    return Measure(value->data(), value->size());
  }
  if (!spec_->shape.variable()) {
    FailArgument("The feature {} is missing, and has no default.",
                 Quote(spec_->field.name));
  }
  return Measure(nullptr, 0);
}

Cell FeatureColumn::Measure(const void* values, size_t count) {
  const std::optional<int64_t> length = spec_->shape.LengthFor(count);
  if (!length) {
    FailArgument(
        "The feature {} needs {} values, but has {}.{}",
        FieldString(spec_->field), spec_->shape.Needs(1), count,
        spec_->shape.variable() ? "" : " If that varies, use the shape [-1].");
  }
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (spec_->field.shape[axis] < 0) shape_[axis] = *length;
  }
  return {static_cast<const char*>(values), *length};
}

void FeatureColumn::Adopt(std::span<std::string_view> strings,
                          size_t record_bytes) {
  size_t bytes = 0;
  bool mend = false;
  for (const std::string_view string : strings) {
    if (spec_->field.dtype == DType::kJson)
      mend |= CheckJson(spec_->field.name, string);
    if (spec_->field.dtype == DType::kText && !IsUtf8(string)) {
      FailArgument("The feature {} is not valid UTF-8. Read it as bytes.",
                   Quote(spec_->field.name));
    }
    bytes += string.size();
  }
  if (!mend && Borrow(bytes, record_bytes)) return;
  char* copy = column_.Reserve(bytes);
  for (std::string_view& string : strings) {
    string = {copy, string.copy(copy, string.size())};
    if (mend) ReplaceLoneSurrogates({copy, string.size()});
    copy += string.size();
  }
  column_.Commit(bytes);
}

bool FeatureColumn::Borrow(size_t bytes, size_t record_bytes) {
  if (bytes < record_bytes / 2) return false;
  column_.Keep(*records_);
  return true;
}

}  // namespace pipeline::internal
