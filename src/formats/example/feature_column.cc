#include "src/formats/example/feature_column.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/pad.h"
#include "src/data/default_value.h"
#include "src/engine/op.h"
#include "src/text/json_parser.h"
#include "src/text/json_syntax.h"

namespace pipeline::internal {

FeatureSpec::FeatureSpec(const std::string& name, const Feature& feature)
    : field{name, feature.dtype, feature.shape},
      shape(feature.shape),
      kind(FeatureView::KindOf(feature.dtype)) {
  if (kind == FeatureView::Kind::kNone) {
    FailArgument(
        "The feature {} cannot be {}: an Example holds int64, float32, and "
        "bytes "
        "or str.",
        Quote(name), DTypeName(feature.dtype));
  }
  if (feature.default_value) {
    default_value = ConvertDefault(*feature.default_value, field);
  }
}

FeatureColumn::FeatureColumn(const FeatureSpec& spec, bool sequence,
                             size_t rows, size_t chunk_bytes, BufferPool& pool)
    : spec_(&spec),
      element_size_(DTypeSize(spec.field.dtype)),
      number_kind_(spec.kind),
      values_(pool,
              sequence || spec.shape.variable()
                  ? chunk_bytes
                  : std::min(chunk_bytes,
                             rows * spec.shape.unit() * element_size_ + 256)),
      text_(pool, chunk_bytes / 8) {
  column_.cells.resize(rows);
  if (sequence && spec.shape.variable()) column_.more_extents.resize(rows);
  if (!sequence && !spec.shape.variable() && spec.shape.unit() == 1 &&
      spec.kind != FeatureKind::kBytes) {
    numbers_ = values_.Reserve(rows * element_size_);
    values_.Commit(rows * element_size_);
  }
}

void FeatureColumn::Set(size_t row, const FeatureView& view,
                        size_t record_bytes) {
  const Values values = Decode(view, record_bytes);
  column_.cells[row] =
      IsScalarString(spec_->field)
          ? Cell::OfBytes(
                *reinterpret_cast<const std::string_view*>(values.data))
          : Cell{values.data, values.extent};
}

void FeatureColumn::SetSequence(size_t row, std::string_view entry,
                                FeatureView& view, FeatureColumn* lengths) {
  const Shape& declared = spec_->field.shape;
  std::vector<Cell> steps;
  Shape step_shapes;
  int64_t widest = 0;
  view.ForEachStep(entry, [&] {
    const Values values = Decode(view, entry.size());
    steps.push_back({values.data, values.extent});
    widest = std::max(widest, values.extent);
    for (const int64_t size : declared) {
      step_shapes.push_back(size < 0 ? values.extent : size);
    }
  });
  Shape padded = declared;
  std::replace(padded.begin(), padded.end(), int64_t{-1}, widest);
  // One long step among many short ones takes the square of the record's size.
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
  char* out = values_.Reserve(bytes);
  const std::string_view zero;  // Its bits are also those of a number's zero.
  PadRows({steps, step_shapes, padded, steps.size()}, element_size_, &zero,
          out);
  values_.Commit(bytes);
  column_.cells[row] = {out, std::ssize(steps)};
  if (lengths == nullptr) return;

  column_.more_extents[row] = widest;
  char* sizes = lengths->values_.Reserve(steps.size() * sizeof(int64_t));
  std::transform(steps.begin(), steps.end(), reinterpret_cast<int64_t*>(sizes),
                 [](Cell step) { return step.extent; });
  lengths->values_.Commit(steps.size() * sizeof(int64_t));
  lengths->column_.cells[row] = {sizes, std::ssize(steps)};
}

FeatureColumn::Values FeatureColumn::Decode(const FeatureView& view,
                                            size_t record_bytes) {
  if (view.kind() == FeatureView::Kind::kNone) return Missing();
  if (view.kind() != spec_->kind) {
    FailArgument("The feature {} holds {}, but {} was asked for.",
                 Quote(spec_->field.name), FeatureView::KindName(view.kind()),
                 DTypeName(spec_->field.dtype));
  }
  if (const char* floats = view.floats_in_place();
      floats != nullptr && Borrow(view.room() * sizeof(float), record_bytes)) {
    return {floats, FileSplit(view.room())};
  }
  char* out = values_.Reserve(view.room() * element_size_);
  const size_t count = view.Decode(out);
  const int64_t extent = FileSplit(count);
  values_.Commit(count * element_size_);
  if (spec_->kind == FeatureView::Kind::kBytes) {
    Adopt({reinterpret_cast<std::string_view*>(out), count}, record_bytes);
  }
  return {out, extent};
}

FeatureColumn::Values FeatureColumn::Missing() const {
  if (const std::optional<Tensor>& value = spec_->default_value) {
    return {static_cast<const char*>(value->data()), FileSplit(value->size())};
  }
  if (!spec_->shape.variable()) {
    FailArgument("The feature {} is missing, and has no default.",
                 Quote(spec_->field.name));
  }
  return {nullptr, 0};
}

int64_t FeatureColumn::FileSplit(size_t count) const {
  const std::optional<int64_t> extent = spec_->shape.FileSplit(count);
  if (!extent) {
    FailArgument(
        "The feature {} needs {} values, but has {}.{}",
        FieldString(spec_->field), spec_->shape.Needs(1), count,
        spec_->shape.variable() ? "" : " If that varies, use the shape [-1].");
  }
  return *extent;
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
  char* copy = text_.Reserve(bytes);
  for (std::string_view& string : strings) {
    string = {copy, string.copy(copy, string.size())};
    if (mend) ReplaceLoneSurrogates({copy, string.size()});
    copy += string.size();
  }
  text_.Commit(bytes);
}

bool FeatureColumn::Borrow(size_t bytes, size_t record_bytes) {
  if (bytes < record_bytes / 2) return false;
  column_.bytes += bytes;
  return borrows_ = true;
}

Column FeatureColumn::Finish(const Owner& records) {
  column_.bytes += values_.used() + text_.used();
  std::vector<Owner> owners = {values_.Finish(), text_.Finish()};
  if (borrows_) owners.push_back(records);
  if (spec_->default_value) owners.push_back(spec_->default_value->owner());
  std::erase(owners, nullptr);
  column_.owner = MergeOwners(std::move(owners));
  return std::move(column_);
}

}  // namespace pipeline::internal
