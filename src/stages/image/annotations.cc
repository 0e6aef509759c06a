#include "src/stages/image/annotations.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "src/base/fail.h"
#include "src/collate/deferred_conversion.h"

namespace pipeline::internal {
namespace {

using Box = std::array<float, 4>;

bool HasField(const Schema& fields, const std::string& name) {
  return std::any_of(fields.begin(), fields.end(),
                     [&](const Field& field) { return field.name == name; });
}

std::set<std::string> NamesOfAnnotations(const MovedImage& image) {
  std::set<std::string> names(image.masks.begin(), image.masks.end());
  if (!image.boxes.empty()) names.insert(image.boxes);
  return names;
}

void CheckNoneLeftBehind(const MovedImage& image, const TransformSetup& setup) {
  const Role& role = setup.roles.Of(image.name);
  const std::set<std::string> now = NamesOfAnnotations(image);
  const ImageRole& before = role.image;
  for (const std::string& name : before.annotations) {
    if (now.contains(name) || !HasField(setup.fields, name)) continue;
    FailArgument(
        "{} has moved with {} so far, and would no longer fit it. Give it to "
        "this stage's boxes= or masks= too, or drop it first.",
        Quote(name), Quote(image.name));
  }
  for (const std::string& name : now) {
    // An image may be resized to its mask's size, which is then checked.
    const bool missed =
        name == image.boxes ? before.moved : !role.draws.empty();
    if (!missed || before.annotations.contains(name) || !before.moved) continue;
    FailArgument(
        "An earlier stage has moved {} without {}, so they no longer fit. Give "
        "it to that stage's boxes= or masks= too.",
        Quote(image.name), Quote(name));
  }
}

// Not damage, since the other boxes would be as wrong without showing it.
void CheckCorners(const Box& box, ImageSize image, const std::string& name) {
  constexpr int64_t kTinySide = 8;
  const auto [x1, y1, x2, y2] = box;
  const bool inverted = x2 < x1 || y2 < y1;
  const bool fractions = x1 < x2 && y1 < y2 && x1 >= 0 && y1 >= 0 && x2 <= 1 &&
                         y2 <= 1 && x2 * y2 < 1 &&
                         std::min(image.height, image.width) > kTinySide;
  if (!inverted && !fractions) return;
  Fail(Code::kFailedPrecondition,
       "The box [{}, {}, {}, {}] of {} cannot be the corners x1, y1, x2, y2 in "
       "pixels. {}",
       x1, y1, x2, y2, Quote(name),
       inverted
           ? "If it is x, y, width and height, add x and y to the last two."
           : "If it is fractions of the image, multiply it by the size.");
}

// For each of the result's pixels along one axis: the nearest of the image's,
// or -1 beyond its edge.
std::vector<int64_t> NearestPixels(Interval from, int64_t to, int64_t side) {
  std::vector<int64_t> places(to);
  for (int64_t i = 0; i < to; ++i) {
    const int64_t place =
        from.begin + static_cast<int64_t>(__int128_t{2 * i + 1} * from.size /
                                          (__int128_t{2} * to));
    places[i] = place >= 0 && place < side ? place : -1;
  }
  return places;
}

template <size_t kBytes>
void GatherPixels(const char* row, const std::vector<int64_t>& columns,
                  size_t bytes, char* out) {
  if (kBytes > 0) bytes = kBytes;
  for (const int64_t column : columns) {
    if (column < 0) {
      std::memset(out, 0, bytes);
    } else {
      std::memcpy(out, row + column * bytes, bytes);
    }
    out += bytes;
  }
}

}  // namespace

void MovedImage::Declare(
    Declaration& op,
    std::optional<std::pair<std::string, uint64_t>> draw) const {
  const std::set<std::string> others = NamesOfAnnotations(*this);
  if (others.size() != masks.size() + (boxes.empty() ? 0 : 1) ||
      others.contains(name))
    FailArgument("The image, boxes and masks must all be different fields.");
  for (const auto& [other, known] : op.roles) {
    if (!draw || other == name || !known.draws.contains(*draw)) continue;
    FailArgument(
        "Each random stage draws its own numbers, so {0} would not move as {1} "
        "did, though the seed is the same. To move them alike, give the stage "
        "of {1} masks={0}. For independent views, give each its own seed.",
        Quote(name), Quote(other));
  }
  Role& own = op.roles[name];
  if (draw) own.draws.insert(*draw);
  own.image.layout = ImageLayout::kHWC;
  own.image.moved = true;
  own.image.annotations = others;
  // A mask counts like the stage of its own that it had in a state of version
  // 1, so that the later stages keep their numbers.
  if (draw) op.random_draws = 1 + static_cast<int>(masks.size());
  op.field = name;
  op.upgrade.options = {"boxes", "masks", "seed"};
}

ImageAnnotations::ImageAnnotations(const MovedImage& image,
                                   std::optional<ImageSize> size, bool crops,
                                   TransformSetup& setup)
    : crops_(crops),
      boxes_are_new_(
          !setup.roles.Of(image.name).image.annotations.contains(image.boxes)) {
  Schema& fields = setup.fields;
  if (!image.boxes.empty()) {
    const size_t index = FieldIndex(fields, image.boxes);
    const Field& field = fields[index];
    if (field.dtype != DType::kFloat32 || field.shape.size() != 2 ||
        (field.shape[1] != 4 && field.shape[1] != -1)) {
      FailArgument("Boxes must be float32[N, 4], but the field is {}.",
                   FieldString(field));
    }
    boxes_ = {index, field, field};
  }
  for (const std::string& name : image.masks) {
    const size_t index = FieldIndex(fields, name);
    const Field from = fields[index];
    if (IsString(from.dtype) || from.shape.size() < 2 ||
        from.shape.size() > 3) {
      FailArgument(
          "A mask must be numbers of [H, W] or [H, W, C], but the field is "
          "{}.{}",
          FieldString(from),
          IsString(from.dtype) ? " Decode it first, with mode='unchanged'."
                               : "");
    }
    if (size) {
      fields[index].shape[0] = size->height;
      fields[index].shape[1] = size->width;
    }
    masks_.push_back({index, from, fields[index]});
  }
  CheckNoneLeftBehind(image, setup);
}

void ImageAnnotations::Move(Block& block, const std::vector<Motion>& motions,
                            TransformContext& context) const {
  if (boxes_) MoveBoxes(block, *boxes_, motions, context);
  for (const AnnotationField& mask : masks_)
    MoveMask(block, mask, motions, context);
}

void ImageAnnotations::MoveBoxes(Block& block, const AnnotationField& boxes,
                                 const std::vector<Motion>& motions,
                                 TransformContext& context) const {
  block.Materialize(boxes.index, context.pool());
  const ColumnView in(boxes.from, block.columns[boxes.index]);
  ColumnBuilder moved(boxes.to, block.rows(), &context.pool());
  context.ForEachRow(block, [&](size_t row) {
    std::array<int64_t, 2> shape{};
    in.GetShape(row, shape.data());
    if (shape[0] > 0 && shape[1] != 4) {
      FailArgument("The boxes {} have {} numbers each, and not 4.",
                   Quote(boxes.from.name), shape[1]);
    }
    const auto& [crop, mirrored] = motions[row];
    const auto width = static_cast<float>(crop.image.width);
    char* out = moved.Allocate(row, shape);
    for (int64_t i = 0; i < shape[0]; ++i) {
      Box box = in.value<Box>(row, i);
      if (boxes_are_new_) CheckCorners(box, crop.image, boxes.from.name);
      if (mirrored) {
        box = {width - box[2], box[1], width - box[0], box[3]};
      } else {
        crop.Move(box, crops_);
      }
      std::memcpy(out + i * sizeof box, box.data(), sizeof box);
    }
  });
  block.columns[boxes.index] = moved.Finish();
}

void ImageAnnotations::MoveMask(Block& block, const AnnotationField& mask,
                                const std::vector<Motion>& motions,
                                TransformContext& context) const {
  block.Materialize(mask.index, context.pool());
  const ColumnView in(mask.from, block.columns[mask.index]);
  ColumnBuilder out(mask.to, block.rows(), &context.pool());
  context.ForEachRow(block, [&](size_t row) {
    const auto& [crop, mirrored] = motions[row];
    std::array<int64_t, 3> sizes = {0, 0, 1};
    in.GetShape(row, sizes.data());
    const std::span shape(sizes.data(), mask.from.shape.size());
    if (ImageSize{sizes[0], sizes[1]} != crop.image) {
      FailArgument("The mask {} has the shape {}, but the image is {} by {}.",
                   Quote(mask.from.name),
                   ShapeString({shape.begin(), shape.end()}), crop.image.height,
                   crop.image.width);
    }
    const size_t bytes = sizes[2] * DTypeSize(mask.from.dtype);
    std::vector<int64_t> columns =
        NearestPixels(crop.region.columns, crop.size.width, crop.image.width);
    if (mirrored) std::reverse(columns.begin(), columns.end());
    const size_t row_bytes = columns.size() * bytes;
    sizes[0] = crop.size.height;
    sizes[1] = crop.size.width;
    char* next = out.Allocate(row, shape);
    for (const int64_t y :
         NearestPixels(crop.region.rows, crop.size.height, crop.image.height)) {
      if (row_bytes == 0) break;
      if (y < 0) {
        std::memset(next, 0, row_bytes);
      } else {
        (bytes == 1
             ? GatherPixels<1>
             : GatherPixels<0>)(in.data(row) + y * crop.image.width * bytes,
                                columns, bytes, next);
      }
      next += row_bytes;
    }
  });
  block.columns[mask.index] = out.Finish();
}

}  // namespace pipeline::internal
