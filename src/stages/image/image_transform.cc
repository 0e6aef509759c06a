#include "src/stages/image/image_transform.h"

#include <array>

#include "src/engine/op_metrics.h"

namespace pipeline::internal {
namespace {

// Charges the op for the pixels that `make` returns.
template <typename Make>
Pixels MakeFor(std::span<OpMeter* const> meters, size_t op, const Make& make) {
  if (meters.empty()) return make();
  const OpSpan span(meters[op]);
  Pixels pixels = make();
  if (op + 1 < meters.size()) {
    meters[op]->records.Add(1);
    meters[op]->bytes.Add(pixels.size.height *
                          static_cast<int64_t>(pixels.row_bytes()));
  }
  return pixels;
}

// In a buffer of their own. Each op but a decode has planned one crop.
Pixels MakePixels(ImagePlan plan, BufferPool& pool,
                  std::span<OpMeter* const> meters) {
  const std::vector<ResizedCrop>& crops = plan.crops;
  std::vector<Region> wanted(crops.size() + 1, Region::All(plan.size()));
  for (size_t i = crops.size(); i-- > 0;)
    wanted[i] = crops[i].Needs(wanted[i + 1]);

  const auto decode = [&] { return plan.encoded->Decode(wanted[0], pool); };
  Pixels pixels =
      plan.encoded ? MakeFor(meters, 0, decode) : plan.pixels.Part(wanted[0]);
  const size_t first_cut = plan.encoded ? 1 : 0;
  plan.encoded = nullptr;
  for (size_t i = 0; i < crops.size(); ++i) {
    pixels = MakeFor(meters, first_cut + i, [&] {
      return crops[i].Make(pixels, wanted[i + 1], pool);
    });
  }
  if (pixels.whole) return pixels;
  Pixels copy = Pixels::Allocate(pixels.size, pixels.channels, pool);
  pixels.CopyTo(copy);
  return copy;
}

}  // namespace

void ImageTransform::Render(Block& block, const Schema& output,
                            std::vector<ImagePlan>& plans,
                            TransformContext& context,
                            std::span<OpMeter* const> meters) const {
  const Field& field = output[index_];
  ColumnBuilder column(field, block.rows());
  context.ForEachRow(block, [&](size_t row) {
    const Pixels pixels =
        MakePixels(std::move(plans[row]), context.pool(), meters);
    const std::array shape = {
        pixels.size.height, pixels.size.width,
        static_cast<int64_t>(pixels.channels / DTypeSize(field.dtype))};
    column.Adopt(row, pixels.data, {shape.data(), field.shape.size()},
                 pixels.owner);
  });
  block.columns[index_] = column.Finish();
}

void ImageTransform::Apply(Block& block, TransformContext& context) const {
  std::vector<ImagePlan> plans;
  Plan(block, context, plans);
  Render(block, fields(), plans, context);
}

ImageOp::ImageOp(OpInfo info, OpPtr input, TransformSpec spec)
    : TransformOp(std::move(info), std::move(input), std::move(spec)) {
  const auto* before = dynamic_cast<const ImageOp*>(IfFusable(this->input()));
  if (before != nullptr && before->field() == field())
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
    std::shared_ptr<const ImageTransform> first;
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
      if (!first) first = transform;
    }
    const OpSpan span(MeterOf(*this));
    TransformContext context(*members_.front(), pass, epoch);
    first->Render(block, *block.schema, plans, context, meters);
    if (!meters.empty()) CountRows(block, *meters.back());
  } catch (const std::exception&) {
    block.FailEveryRow(running->info().AnnotateCurrent());
  }
}

}  // namespace pipeline::internal
