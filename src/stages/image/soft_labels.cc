#include "src/stages/image/soft_labels.h"

#include <algorithm>
#include <array>

#include "kernels/cast.h"
#include "src/base/fail.h"

namespace pipeline::internal {

SoftLabels::SoftLabels(const std::string& name, std::optional<int64_t> classes,
                       double smoothing, const TransformSetup& setup)
    : index_(FieldIndex(setup.fields, name)),
      from_(setup.fields[index_]),
      smoothing_(smoothing) {
  const bool indices = from_.shape.size() == 1 && IsInteger(from_.dtype);
  if (!indices && (from_.shape.size() != 2 || IsString(from_.dtype))) {
    FailArgument(
        "The labels must be indices of classes, as integers [B], or a weight "
        "for each class, as [B, num_classes], but the field is {}.",
        FieldString(from_));
  }
  if (indices && !classes) {
    FailArgument("The labels {} are indices of classes, so give num_classes.",
                 Quote(name));
  }
  const int64_t width = indices ? *classes : from_.shape[1];
  if (classes && width >= 0 && width != *classes) {
    FailArgument("num_classes is {}, but the labels are {}.", *classes,
                 FieldString(from_));
  }
  to_ = {name, DType::kFloat32, {from_.shape[0], classes.value_or(width)}};
  FindRowMask(setup);
}

void SoftLabels::FindRowMask(const TransformSetup& setup) {
  const std::string name = setup.roles.NameOf(FieldRole::kRowMask);
  if (name.empty()) return;
  const auto mask = std::ranges::find(setup.fields, name, &Field::name);
  if (mask != setup.fields.end() && mask->dtype == DType::kBool &&
      mask->shape.size() == 1) {
    row_mask_ = mask - setup.fields.begin();
  } else if (setup.roles.Of(from_.name).padding != Scalar(kIgnoredLabel)) {
    FailArgument(
        "The field {} marks a batch's real rows, and without it rows of "
        "padding would be mixed into them. Keep it as it is until after this.",
        Quote(name));
  }
}

int64_t SoftLabels::Classes(const Block& block, size_t batch) const {
  return from_.shape.size() == 1 ? to_.shape[1]
                                 : block.view(index_).length(batch, 1);
}

float* SoftLabels::Write(const Block& block, size_t batch, ColumnBuilder& out,
                         std::vector<int64_t>& real) const {
  const ColumnView labels = block.view(index_);
  const int64_t rows = labels.length(batch);
  const int64_t classes = Classes(block, batch);
  if (to_.shape[1] >= 0 && classes != to_.shape[1]) {
    FailArgument("num_classes is {}, but the labels {} have the shape {}.",
                 to_.shape[1], Quote(from_.name),
                 ShapeString(labels.shape(batch)));
  }
  if (row_mask_ && block.view(*row_mask_).length(batch) != rows) {
    FailArgument("The batch has {} labels, but {} marks {} rows.", rows,
                 Quote((*block.schema)[*row_mask_].name),
                 block.view(*row_mask_).length(batch));
  }
  const bool indices = from_.shape.size() == 1;
  const size_t stride = DTypeSize(from_.dtype) * (indices ? 1 : classes);
  const auto keep = static_cast<float>(1 - smoothing_);
  const auto spread =
      static_cast<float>(smoothing_ / static_cast<double>(classes));
  auto* all =
      reinterpret_cast<float*>(out.Allocate(batch, std::array{rows, classes}));
  real.clear();
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<float> weights(all + row * classes, classes);
    const char* label = labels.data(batch) + row * stride;
    const bool valid =
        !row_mask_ || block.view(*row_mask_).value<uint8_t>(batch, row) != 0;
    if (valid && (indices ? FromIndex(label, row, weights)
                          : FromWeights(label, row, weights))) {
      real.push_back(row);
      for (float& weight : weights) weight = weight * keep + spread;
    } else {
      std::ranges::fill(weights, 0.0F);
    }
  }
  return all;
}

bool SoftLabels::FromIndex(const char* label, int64_t row,
                           std::span<float> out) const {
  int64_t index = 0;
  CastValues(from_.dtype, label, 1, DType::kInt64,
             reinterpret_cast<char*>(&index));
  if (index == kIgnoredLabel) return false;
  if (index < 0 || index >= std::ssize(out)) {
    FailArgument(
        "In the batch that begins with this record, row {} of {} is {}. With "
        "num_classes={}, a label must be from 0 to {}, or -100 for none.",
        row, Quote(from_.name), index, out.size(), out.size() - 1);
  }
  std::ranges::fill(out, 0.0F);
  out[index] = 1;
  return true;
}

bool SoftLabels::FromWeights(const char* label, int64_t row,
                             std::span<float> out) const {
  constexpr float kMaxWeight = 1.001F;  // Weights that were mixed are rounded.
  CastValues(from_.dtype, label, out.size(), DType::kFloat32,
             reinterpret_cast<char*>(out.data()));
  if (std::ranges::count(out, float{kIgnoredLabel}) == std::ssize(out))
    return false;
  for (const float weight : out) {
    if (weight >= 0 && weight <= kMaxWeight) continue;
    FailArgument(
        "In the batch that begins with this record, row {} of {} holds {}. "
        "Labels of [B, num_classes] are weights from 0 to 1, and indices of "
        "classes must have the shape [B].",
        row, Quote(from_.name), weight);
  }
  return true;
}

}  // namespace pipeline::internal
