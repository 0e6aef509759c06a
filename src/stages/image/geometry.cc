#include "src/stages/image/geometry.h"

#include <array>

#include "src/stages/image/pixels.h"

namespace pipeline::internal {
namespace {

// More is most likely a batch, or an image whose channels come first.
constexpr int64_t kMaxChannels = 16;

size_t GeometryFieldIndex(const Schema& fields, const std::string& name) {
  const size_t index = FieldIndex(fields, name);
  const Field& field = fields[index];
  const size_t rank = field.shape.size();
  if (field.dtype != DType::kUInt8 || rank < 2 || rank > 3 ||
      (rank == 3 && field.shape[2] > kMaxChannels)) {
    FailArgument(
        "This needs a uint8 image of height by width by up to {} channels, but "
        "the field is {}. {}",
        kMaxChannels, FieldString(field),
        IsString(field.dtype) ? "Decode it first."
                              : "It comes before normalize and batch.");
  }
  return index;
}

}  // namespace

void CheckImageSize(ImageSize size) {
  constexpr int64_t kMaxSide = int64_t{1} << 24;
  if (std::min(size.height, size.width) < 1 ||
      std::max(size.height, size.width) > kMaxSide) {
    FailArgument("size is {} by {}, but each side must be from 1 to {}.",
                 size.height, size.width, kMaxSide);
  }
}

GeometryTransform::GeometryTransform(const MovedImage& image, ImageSize size,
                                     bool crops, TransformSetup& setup)
    : ImageTransform(GeometryFieldIndex(setup.fields, image.name)),
      input_(setup.fields[index()]),
      role_(setup.roles.Of(image.name)),
      annotations_(image, size, crops, setup) {
  RefuseChannelsFirst(input_.name, input_.shape, role_);
  setup.fields[index()].shape[0] = size.height;
  setup.fields[index()].shape[1] = size.width;
}

void GeometryTransform::Plan(Block& block, TransformContext& context,
                             std::vector<ImagePlan>& plans) const {
  if (plans.empty()) Start(block, context, plans);
  std::vector<Motion> motions(annotations_.empty() ? 0 : block.rows());
  context.ForEachRow(block, [&](size_t row) {
    plans[row].crops.push_back(
        Choose(plans[row].size(), context, block.addresses[row]));
    if (!motions.empty()) motions[row] = {plans[row].crops.back()};
  });
  annotations_.Move(block, motions, context);
}

void GeometryTransform::Start(Block& block, TransformContext& context,
                              std::vector<ImagePlan>& plans) const {
  plans.resize(block.rows());
  const ColumnView column(input_, block.columns[index()]);
  context.ForEachRow(block, [&](size_t row) {
    std::array<int64_t, 3> shape = {0, 0, 1};
    column.GetShape(row, shape.data());
    const auto [height, width, channels] = shape;
    if (height == 0 || width == 0 || channels == 0 || channels > kMaxChannels) {
      FailArgument(
          "The image {} is {} by {} by {}, but needs a pixel or more, of 1 "
          "to {} channels.",
          Quote(input_.name), height, width, channels, kMaxChannels);
    }
    RefuseChannelsFirst(input_.name, {shape.data(), input_.shape.size()},
                        role_);
    // They are only read.
    auto* data =
        reinterpret_cast<uint8_t*>(const_cast<char*>(column.data(row)));
    plans[row].pixels = {data,
                         {height, width},
                         static_cast<size_t>(channels),
                         static_cast<size_t>(width * channels)};
  });
}

}  // namespace pipeline::internal
