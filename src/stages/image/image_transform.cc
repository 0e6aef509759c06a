#include "src/stages/image/image_transform.h"

#include <array>

#include "src/engine/op_metrics.h"
#include "src/stages/image/image_options.h"

namespace pipeline::internal {
namespace {

// Charges the op for the pixels that `make` returns.
template <typename Make>
Pixels MakeFor(std::span<OpMeter* const> meters, size_t op, const Make& make) {
  if (meters.empty()) return make();
  const OpSpan span(meters[op]);
  Pixels pixels = make();
  if (op + 1 < meters.size()) {
    meters[op]->bytes.Add(pixels.size.height *
                          static_cast<int64_t>(pixels.row_bytes()));
  }
  return pixels;
}

Pixels MakeFrame(FramePlan plan, BufferPool& pool,
                 std::span<OpMeter* const> meters) {
  const std::vector<StepPtr>& steps = plan.steps;
  std::vector<Region> wanted(steps.size() + 1, Region::All(plan.size));
  for (size_t i = steps.size(); i-- > 0;)
    wanted[i] = steps[i] ? steps[i]->Needs(wanted[i + 1]) : wanted[i + 1];

  const auto decode = [&] { return plan.encoded->Decode(wanted[0], pool); };
  Pixels pixels =
      plan.encoded ? MakeFor(meters, 0, decode) : plan.pixels.Part(wanted[0]);
  const size_t first_step = plan.encoded ? 1 : 0;
  plan.encoded = nullptr;
  for (size_t i = 0; i < steps.size(); ++i) {
    pixels = MakeFor(meters, first_step + i, [&] {
      return steps[i] ? steps[i]->Make(pixels, wanted[i + 1], pool) : pixels;
    });
  }
  return pixels;
}

// The size that all frames come to. An empty list has what the field fixes.
ImageSize SizeOfFrames(const ImagePlan& plan, const Field& field) {
  if (plan.frames.empty())
    return {std::max<int64_t>(field.shape[1], 0),
            std::max<int64_t>(field.shape[2], 0)};
  const ImageSize size = plan.frames[0].size;
  for (const FramePlan& frame : plan.frames) {
    if (frame.size == size) continue;
    // Not damage, since it is the pipeline that lacks a stage.
    Fail(
        Code::kFailedPrecondition,
        "The images of the list {} differ in size: {} by {}, and {} by {}. Put "
        "a resize or a crop to one size right after decode_image, with no to= "
        "of its own.",
        Quote(field.name), size.height, size.width, frame.size.height,
        frame.size.width);
  }
  return size;
}

}  // namespace

ImageTransform::ImageTransform(size_t index, const std::string& to,
                               TransformSetup& setup)
    : index_(index), result_(AddResultField(setup.fields, index, to)) {}

void ImageTransform::Render(Block& block, const Schema& output,
                            std::vector<ImagePlan>& plans,
                            TransformContext& context,
                            std::span<OpMeter* const> meters) const {
  const Field& field = output[result_];
  const size_t rank = field.shape.size();
  ColumnBuilder column(field, block.rows(), &context.pool());
  context.ForEachRow(block, [&](size_t row) {
    ImagePlan plan = std::move(plans[row]);
    const auto [height, width] = SizeOfFrames(plan, field);
    const std::array sizes = {std::ssize(plan.frames), height, width,
                              plan.channels};
    const std::span shape(sizes.data() + (rank < 4 ? 1 : 0), rank);
    char* next = rank == 4 ? column.Allocate(row, shape) : nullptr;
    for (FramePlan& frame : plan.frames) {
      Pixels pixels = MakeFrame(std::move(frame), context.pool(), meters);
      if (rank == 4) {
        pixels.CopyTo(Pixels::View(next, pixels.size, pixels.channels));
        next += height * pixels.row_bytes();
        continue;
      }
      if (!pixels.whole) pixels = pixels.Copy(context.pool());
      column.Adopt(row, pixels.data, shape, pixels.owner);
    }
    for (size_t op = 0; op + 1 < meters.size(); ++op)
      meters[op]->records.Add(1);
  });
  block.columns.resize(output.size());
  block.columns[result_] = column.Finish();
}

void ImageTransform::Apply(Block& block, TransformContext& context) const {
  std::vector<ImagePlan> plans;
  Plan(block, context, plans);
  Render(block, fields(), plans, context);
}

ImageOp::ImageOp(OpInfo info, OpPtr input, TransformSpec spec)
    : TransformOp(std::move(info), std::move(input), std::move(spec)) {
  const auto* before = dynamic_cast<const ImageOp*>(IfFusable(this->input()));
  // With to=, its input must be made in full.
  if (before != nullptr && to().empty() &&
      field() == (before->to().empty() ? before->field() : before->to()))
    members_ = before->members_;
  members_.push_back(this);
}

void ImageOp::Apply(Block& block, Context& pass, int64_t epoch) const {
  if (members_.size() == 1) return TransformOp::Apply(block, pass, epoch);
  if (block.columns.empty()) return;  // Only tombstones.
  const ImageOp* running = this;
  try {
    MaterializeColumns(block, pass.pool());
    std::vector<ImagePlan> plans;
    // The steps refer to them.
    std::vector<std::shared_ptr<const ImageTransform>> transforms;
    std::vector<OpMeter*> meters;
    for (const ImageOp* member : members_) {
      running = member;
      OpMeter* meter = MeterOf(*member);
      if (meter != nullptr) meters.push_back(meter);
      const OpSpan span(meter);
      const auto transform = std::static_pointer_cast<const ImageTransform>(
          member->TransformFor(block.schema));
      TransformContext context(*member, pass, epoch);
      transform->Plan(block, context, plans);
      block.schema = transform->schema();
      transforms.push_back(transform);
    }
    const OpSpan span(MeterOf(*this));
    TransformContext context(*members_.front(), pass, epoch);
    transforms[0]->Render(block, *block.schema, plans, context, meters);
    if (!meters.empty()) CountRows(block, *meters.back());
  } catch (const std::exception&) {
    block.FailEveryRow(running->info().AnnotateCurrent());
  }
}

}  // namespace pipeline::internal
