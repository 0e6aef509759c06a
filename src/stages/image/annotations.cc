#include "src/stages/image/annotations.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/stages/image/image_options.h"
#include "src/stages/image/pixels.h"

namespace pipeline::internal {
namespace {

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
    if (!image.to.empty()) break;  // The image itself stays as it is.
    if (now.contains(name) || !HasField(setup.fields, name)) continue;
    FailArgument(
        "{} has moved with {} so far, and would no longer fit it. Give it to "
        "this stage's boxes= or masks= too, or drop it first.",
        Quote(name), Quote(image.name));
  }
  for (const std::string& name : now) {
    if (before.lost_annotations.contains(name)) {
      FailArgument(
          "{} has moved with a view of {}, and no longer fits the image "
          "itself. "
          "Each view needs a field of its own, which decode_image or a "
          "callback can make.",
          Quote(name), Quote(image.name));
    }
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

// Not damage, since the other boxes would be as wrong without showing it. A box
// that has moved before may have been clipped to less than a pixel.
void CheckCorners(const Box& box, ImageSize image, const std::string& name,
                  bool is_new) {
  constexpr int64_t kTinySide = 8;
  const auto [x1, y1, x2, y2] = box;
  const bool inverted = x2 < x1 || y2 < y1;
  const bool fractions = is_new && x1 < x2 && y1 < y2 && x1 >= 0 && y1 >= 0 &&
                         x2 <= 1 && y2 <= 1 && x2 * y2 < 1 &&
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

// Whether they are plainly meant to differ: two views of one image, or a view
// and the image.
bool AreSeparateViews(const ImageRole& a, const ImageRole& b) {
  return !a.origin.empty() && a.origin == b.origin && a.view != b.view;
}

Tensor MaskFill(double fill, const Field& mask) {
  try {
    return ScalarToTensor(fill, mask.dtype);
  } catch (const Error&) {
    FailArgument("mask_fill is {}, which the mask {} cannot hold.", fill,
                 FieldString(mask));
  }
}

}  // namespace

void MovedImage::Declare(
    Declaration& op,
    std::optional<std::pair<std::string, uint64_t>> draw) const {
  RefuseBatches(op.input);
  const std::set<std::string> others = NamesOfAnnotations(*this);
  if (others.size() != masks.size() + (boxes.empty() ? 0 : 1) ||
      others.contains(name) || others.contains(to))
    FailArgument("The image, boxes and masks must all be different fields.");
  Role& own = DeclareResult(op, name, to);
  if (!to.empty()) {
    ImageRole& input = op.roles[name].image;
    input.lost_annotations.insert(others.begin(), others.end());
    for (const std::string& other : others) input.annotations.erase(other);
    if (draw) {
      if (input.origin.empty()) input.origin = name;
      own.image.origin = input.origin;
      own.image.view = to;
    }
  }
  for (const auto& [other, known] : op.roles) {
    if (!draw || &known == &own || !known.draws.contains(*draw) ||
        AreSeparateViews(own.image, known.image))
      continue;
    FailArgument(
        "Each random stage draws its own numbers, so {0} would not move as {1} "
        "did, though the seed is the same. To move them alike, give the stage "
        "of {1} masks={0}. For independent views, give each its own seed.",
        Quote(name), Quote(other));
  }
  if (draw) own.draws.insert(*draw);
  own.image.layout = ImageLayout::kHWC;
  own.image.moved = true;
  own.image.annotations = others;
  for (const std::string& mask : masks) {
    op.roles[mask].image.is_mask = true;
    if (mask_fill != 0) op.roles[mask].padding = mask_fill;
  }
  // A mask counts like the stage of its own that it had in a state of version
  // 1, so that the later stages keep their numbers.
  if (draw) op.random_draws = 1 + static_cast<int>(masks.size());
  op.upgrade.options = {"boxes", "masks", "seed"};
}

ImageAnnotations::ImageAnnotations(const MovedImage& image,
                                   std::optional<ImageSize> size,
                                   TransformSetup& setup) {
  Schema& fields = setup.fields;
  // A clip's annotations may have an axis of frames too.
  const bool is_clip = fields[FieldIndex(fields, image.name)].shape.size() == 4;
  const size_t extra = is_clip ? 1 : 0;
  if (!image.boxes.empty()) {
    const size_t index = FieldIndex(fields, image.boxes);
    const Field& field = fields[index];
    const size_t rank = field.shape.size();
    if (field.dtype != DType::kFloat32 || rank < 2 || rank > 2 + extra ||
        (field.shape.back() != 4 && field.shape.back() != -1)) {
      FailArgument("Boxes must be float32[N, 4]{}, but the field is {}. {}",
                   is_clip ? " or [T, N, 4]" : "", FieldString(field),
                   field.shape.size() == 2 && !IsString(field.dtype)
                       ? "If only the dtype differs, cast it."
                       : "Give its source Feature('float32', [-1, 4]) for it, "
                         "or for Parquet, shapes=.");
    }
    boxes_ = {
        index, field,
        !setup.roles.Of(image.name).image.annotations.contains(image.boxes)};
  }
  for (const std::string& name : image.masks) {
    const size_t index = FieldIndex(fields, name);
    const Field from = fields[index];
    const size_t rank = from.shape.size();
    if (IsString(from.dtype) || rank < 2 || rank > 3 + extra) {
      FailArgument(
          "A mask must be numbers of [H, W] or {}, but the field is {}.{}",
          is_clip ? "[T, H, W] or [T, H, W, C]" : "[H, W, C]",
          FieldString(from),
          IsString(from.dtype) ? " Decode it first, with mode='unchanged'."
                               : "");
    }
    const size_t axis = rank > 2 ? extra : 0;
    if (size) {
      fields[index].shape[axis] = size->height;
      fields[index].shape[axis + 1] = size->width;
    }
    masks_.push_back(
        {index, from, fields[index], axis, MaskFill(image.mask_fill, from)});
  }
  CheckNoneLeftBehind(image, setup);
}

void ImageAnnotations::Move(Block& block, const std::vector<Motion>& motions,
                            TransformContext& context) const {
  if (boxes_) MoveBoxes(block, *boxes_, motions, context);
  for (const MaskField& mask : masks_) MoveMask(block, mask, motions, context);
}

void ImageAnnotations::MoveBoxes(Block& block, const BoxesField& boxes,
                                 const std::vector<Motion>& motions,
                                 TransformContext& context) {
  block.Materialize(boxes.index, context.pool());
  const ColumnView in(boxes.field, block.columns[boxes.index]);
  ColumnBuilder moved(boxes.field, block.rows(), &context.pool());
  Shape shape(boxes.field.shape.size());
  context.ForEachRow(block, [&](size_t row) {
    in.GetShape(row, shape.data());
    if (shape[0] > 0 && shape[shape.size() - 2] > 0 && shape.back() != 4) {
      FailArgument("The boxes {} have {} numbers each, and not 4.",
                   Quote(boxes.field.name), shape.back());
    }
    const auto& [image, step] = motions[row];
    char* out = moved.Allocate(row, shape);
    for (size_t i = 0, count = in.size(row) / 4; i < count; ++i) {
      Box box = in.value<Box>(row, i);
      CheckCorners(box, image, boxes.field.name, boxes.is_new);
      if (step) step->MoveBox(box);
      std::memcpy(out + i * sizeof box, box.data(), sizeof box);
    }
  });
  block.columns[boxes.index] = moved.Finish();
}

void ImageAnnotations::MoveMask(Block& block, const MaskField& mask,
                                const std::vector<Motion>& motions,
                                TransformContext& context) {
  block.Materialize(mask.index, context.pool());
  const ColumnView in(mask.from, block.columns[mask.index]);
  ColumnBuilder out(mask.to, block.rows(), &context.pool());
  const size_t axis = mask.height_axis;
  const size_t element = DTypeSize(mask.from.dtype);
  Shape shape(mask.from.shape.size());
  std::vector<uint8_t> fill;
  context.ForEachRow(block, [&](size_t row) {
    const auto& [image, step] = motions[row];
    in.GetShape(row, shape.data());
    if (ImageSize{shape[axis], shape[axis + 1]} != image) {
      FailArgument("The mask {} has the shape {}, but the image is {} by {}.",
                   Quote(mask.from.name), ShapeString(shape), image.height,
                   image.width);
    }
    const size_t bytes = element * (shape.size() > axis + 2 ? shape.back() : 1);
    fill.resize(bytes);
    for (size_t at = 0; at < bytes; at += element)
      std::memcpy(&fill[at], mask.fill.data(), element);
    const ImageSize size = step ? step->size() : image;
    shape[axis] = size.height;
    shape[axis + 1] = size.width;
    Pixels from = Pixels::View(in.data(row), image, bytes);
    Pixels to = Pixels::View(out.Allocate(row, shape), size, bytes);
    if (to.row_bytes() == 0 || size.height == 0) return;
    for (int64_t frames = axis > 0 ? shape[0] : 1; frames > 0; --frames) {
      (step ? step->MoveMask(from, fill.data(), context.pool()) : from)
          .CopyTo(to);
      from.data = from.row(image.height);
      to.data = to.row(size.height);
    }
  });
  block.columns[mask.index] = out.Finish();
}

}  // namespace pipeline::internal
