#include "src/stages/image/image_options.h"

#include <algorithm>

#include "src/base/fail.h"
#include "src/base/portable_math.h"
#include "src/stages/common/result_field.h"

namespace pipeline::internal {

void CheckImageSize(ImageSize size) {
  constexpr int64_t kMaxSide = int64_t{1} << 24;
  if (std::min(size.height, size.width) < 1 ||
      std::max(size.height, size.width) > kMaxSide) {
    FailArgument("size is {} by {}, but each side must be from 1 to {}.",
                 size.height, size.width, kMaxSide);
  }
}

void CheckBounds(const char* name, std::pair<double, double> range) {
  const auto [low, high] = range;
  if (low > 0 && low <= high && std::isfinite(high)) return;
  FailArgument("{} is ({}, {}), but must be two positive numbers in order.",
               name, low, high);
}

void CheckWithin(const char* name, std::pair<double, double> range,
                 double lowest, double highest) {
  const auto [low, high] = range;
  if (lowest <= low && low <= high && high <= highest) return;
  FailArgument(
      "{} is ({}, {}), but must be two numbers in order, from {} to {}.", name,
      low, high, lowest, highest);
}

void CheckFillLevels(const std::vector<int64_t>& fill) {
  for (const int64_t level : fill) {
    if (level < 0 || level > 255)
      FailArgument("fill has {}, but levels are from 0 to 255.", level);
  }
}

void CheckPerChannel(const char* name, size_t count, int64_t channels) {
  if (count <= 1 || std::cmp_equal(count, channels)) return;
  FailArgument(
      "{} has {} values, but needs one for each of the image's {} channels, or "
      "one for all.",
      name, count, channels);
}

Role& DeclareResult(Declaration& op, const std::string& field,
                    const std::string& to) {
  op.field = field;
  if (to.empty() || to == field) return op.roles[field];
  op.to = to;
  return op.roles[to] = op.roles.Of(field);
}

size_t AddResultField(Schema& fields, size_t index, const std::string& to) {
  if (to.empty()) return index;
  return PlaceResult(fields, index,
                     {to, fields[index].dtype, fields[index].shape});
}

void AddResultColumn(Block& block, size_t index, size_t result,
                     BufferPool& pool) {
  if (result == index) return;
  block.Materialize(index, pool);
  ColumnBuilder views((*block.schema)[index], block.rows());
  views.SetViews(0, block.columns[index], 0, block.rows());
  views.Keep(block.columns[index]);
  block.columns.push_back(views.Finish());
}

ImageSize DrawSize(ImageSize image, std::pair<double, double> scale,
                   std::pair<double, double> ratio, Draws& draws) {
  const double area = static_cast<double>(image.height) *
                      static_cast<double>(image.width) * draws.Between(scale);
  const double aspect = portable_math::Exp(draws.Between(
      {portable_math::Log(ratio.first), portable_math::Log(ratio.second)}));
  return {RoundToEven(std::sqrt(area / aspect)),
          RoundToEven(std::sqrt(area * aspect))};
}

}  // namespace pipeline::internal
