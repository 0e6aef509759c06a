// The checks and the draws that several image stages share.

#ifndef PIPELINE_STAGES_IMAGE_IMAGE_OPTIONS_H_
#define PIPELINE_STAGES_IMAGE_IMAGE_OPTIONS_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernels/resize.h"
#include "src/engine/transform_op.h"
#include "src/stages/common/check_share.h"

namespace pipeline::internal {

template <>
inline constexpr auto kChoices<Interpolation> =
    std::array{"bilinear", "bicubic", "nearest"};

// These throw InvalidArgument.
void CheckImageSize(ImageSize size);
// The range must be of two positive numbers, in order.
void CheckBounds(const char* name, std::pair<double, double> range);
void CheckWithin(const char* name, std::pair<double, double> range,
                 double lowest, double highest);
void CheckFillLevels(const std::vector<int64_t>& fill);
// For an option that has `count` values: one for each channel, or one for all.
void CheckPerChannel(const char* name, size_t count, int64_t channels);

// A state's text leaves out a list of zeros, which is the default.
template <typename T>
Shown ShownUnlessZeros(const std::vector<T>& values) {
  return ShownIf(
      std::ranges::any_of(values, [](T value) { return value != 0; }));
}

// With to=, a stage keeps its field and adds one for its result. That starts as
// a copy: of the role, of the field and of the column.
Role& DeclareResult(Declaration& op, const std::string& field,
                    const std::string& to);
// Returns the result's index.
size_t AddResultField(Schema& fields, size_t index, const std::string& to);
void AddResultColumn(Block& block, size_t index, size_t result,
                     BufferPool& pool);

// As Python's round(), with which torchvision computes sizes.
inline int64_t RoundToEven(double value) {
  return std::llrint(std::min(value, 0x1p62));
}

// A size whose share of the image's area is within `scale`, and whose width
// over its height is within `ratio`. It may not fit.
ImageSize DrawSize(ImageSize image, std::pair<double, double> scale,
                   std::pair<double, double> ratio, Draws& draws);
// Any place for `size` pixels among those of a side.
inline Interval DrawPlace(int64_t size, int64_t side, Draws& draws) {
  return {static_cast<int64_t>(draws.Below(side - size + 1)), size};
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_IMAGE_OPTIONS_H_
