#include "src/stages/image/step_transform.h"

#include <array>

namespace pipeline::internal {
namespace {

// More is most likely a batch, or an image whose channels come first.
constexpr int64_t kMaxChannels = 16;

}  // namespace

void DeclareRecoloring(Declaration& op, const std::string& field,
                       const std::string& to) {
  RefuseBatches(op.input);
  DeclareResult(op, field, to).image.layout = ImageLayout::kHWC;
  op.random_draws = 1;
  op.costly = true;
}

StepTransform::StepTransform(const std::string& field, const std::string& to,
                             Takes takes, uint64_t seed, TransformSetup& setup)
    : ImageTransform(FieldIndex(setup.fields, field), to, setup),
      input_(setup.fields[index()]),
      role_(setup.roles.Of(field)),
      takes_(takes),
      seed_(seed) {
  if (input_.dtype != DType::kUInt8 || !HasImageRank(input_)) {
    FailArgument(
        "This needs a uint8 image of [H, W, C] or [H, W], or a clip of [T, H, "
        "W, C], but the field is {}. {}",
        FieldString(input_),
        IsString(input_.dtype) ? "Decode it first."
                               : "It comes before normalize and batch.");
  }
  RefuseChannelsFirst(field, input_.shape, role_);
  if (ChannelsOf(input_.shape) >= 0) CheckChannels(ChannelsOf(input_.shape));
}

void StepTransform::Moves(const MovedImage& image,
                          std::optional<ImageSize> size,
                          TransformSetup& setup) {
  annotations_.emplace(image, size, setup);
  if (annotations_->empty()) annotations_.reset();
  if (!size) return;
  Shape& shape = setup.fields[result()].shape;
  const size_t axis = shape.size() == 4 ? 1 : 0;
  shape[axis] = size->height;
  shape[axis + 1] = size->width;
}

void StepTransform::Fills(const std::vector<int64_t>& fill) {
  fill_levels_ = fill.size();
  if (ChannelsOf(input_.shape) >= 0) CheckChannels(ChannelsOf(input_.shape));
}

bool StepTransform::LooksAtRows() const {
  return takes_ != Takes::kAny || annotations_ ||
         MayHaveChannelsFirst(input_.shape, role_);
}

void StepTransform::CheckChannels(int64_t channels) const {
  if (takes_ == Takes::kAny) return;
  if (takes_ == Takes::kGreyOrRgb && channels != 1 && channels != 3) {
    FailArgument(
        "The image {} has {} channels, but this needs 1 or 3: grey or RGB.",
        Quote(input_.name), channels);
  }
  if (channels < 1 || channels > kMaxChannels) {
    FailArgument(
        "The image {} has {} channels, but needs 1 to {}, on its last axis.",
        Quote(input_.name), channels, kMaxChannels);
  }
  CheckPerChannel("fill", fill_levels_, channels);
}

void StepTransform::Plan(Block& block, TransformContext& context,
                         std::vector<ImagePlan>& plans) const {
  if (plans.empty()) Start(block, context, plans);
  std::vector<Motion> motions(annotations_ ? block.rows() : 0);
  context.ForEachRow(block, [&](size_t row) {
    CheckChannels(plans[row].channels);
    std::optional<Motion> motion;
    for (FramePlan& frame : plans[row].frames) {
      const ImageSize size = frame.size;
      if (takes_ != Takes::kAny && (size.height == 0 || size.width == 0)) {
        FailArgument("The image {} is {} by {}, but needs a pixel or more.",
                     Quote(input_.name), size.height, size.width);
      }
      if (motion && motion->image != size && annotations_) {
        FailArgument(
            "The images of {} differ in size, so their masks and boxes cannot "
            "follow them.",
            Quote(input_.name));
      }
      if (!motion || motion->image != size)
        motion = {size, Choose(size, DrawsFor(context, block.addresses[row]))};
      frame.steps.push_back(motion->step);
      if (motion->step) frame.size = motion->step->size();
    }
    if (!annotations_) return;
    if (!motion) {
      FailArgument(
          "The clip {} has no frames for its masks and boxes to follow.",
          Quote(input_.name));
    }
    motions[row] = *motion;
  });
  if (annotations_) annotations_->Move(block, motions, context);
}

void StepTransform::Start(Block& block, TransformContext& context,
                          std::vector<ImagePlan>& plans) const {
  plans.resize(block.rows());
  const ColumnView column(input_, block.columns[index()]);
  const size_t rank = input_.shape.size();
  context.ForEachRow(block, [&](size_t row) {
    std::array<int64_t, 4> sizes = {1, 0, 0, 1};
    const std::span shape(sizes.data() + (rank < 4 ? 1 : 0), rank);
    column.GetShape(row, shape.data());
    RefuseChannelsFirst(input_.name, shape, role_);
    const auto [frames, height, width, channels] = sizes;
    plans[row].channels = channels;
    // Empty frames take no memory, so there could be any number of them.
    if (rank == 4 && frames > 0 && height * width * channels == 0)
      FailArgument("The frames of {} have no pixels.", Quote(input_.name));
    plans[row].frames.resize(frames);
    const char* next = column.data(row);
    for (FramePlan& frame : plans[row].frames) {
      frame.size = {height, width};
      frame.pixels = Pixels::View(next, frame.size, channels);
      next += height * width * channels;
    }
  });
}

}  // namespace pipeline::internal
