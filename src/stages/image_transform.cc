#include "src/stages/image_transform.h"

#include <array>

#include "src/stages/decoded_column.h"

namespace pipeline::internal {
namespace {

// In a buffer of their own.
Pixels MakePixels(ImagePlan plan, BufferPool& pool) {
  const std::vector<Cut>& cuts = plan.cuts;
  std::vector<Region> wanted(cuts.size() + 1, Region::All(plan.size()));
  for (size_t i = cuts.size(); i-- > 0;)
    wanted[i] = cuts[i].Needs(wanted[i + 1]);

  Pixels pixels = plan.encoded ? plan.encoded->Decode(wanted[0], pool)
                               : plan.pixels.Part(wanted[0]);
  plan.encoded = nullptr;
  for (size_t i = 0; i < cuts.size(); ++i) {
    pixels = cuts[i].Make(pixels, wanted[i + 1], pool);
  }
  if (pixels.whole) return pixels;
  Pixels copy = Pixels::Allocate(pixels.size, pixels.channels, pool);
  pixels.CopyTo(copy);
  return copy;
}

}  // namespace

void ImageStep::Render(Block& block, const Schema& fields,
                       std::vector<ImagePlan>& plans, BufferPool& pool) const {
  const Field& field = fields[index_];
  DecodedColumn column(field);
  ForEachRow(block, [&](size_t row) {
    Pixels pixels = MakePixels(std::move(plans[row]), pool);
    const std::array shape = {pixels.size.height, pixels.size.width,
                              static_cast<int64_t>(pixels.channels)};
    column.Set(row, pixels.data, {shape.data(), field.shape.size()},
               std::move(pixels.owner));
  });
  column.Replace(block, index_);
}

void ImageStep::Apply(Block& block, const StepContext& context) const {
  std::vector<ImagePlan> plans;
  Plan(block, context, plans);
  Render(block, *schema(), plans, context.pool);
}

ImageTransform::ImageTransform(
    OpInfo info, OpPtr input, std::string field, bool continues,
    const std::function<std::string(const OpInfo&)>& describe, Bind bind,
    bool random)
    : CostlyTransform(std::move(info), std::move(input), describe,
                      std::move(bind), random),
      field_(std::move(field)) {
  const auto* before = dynamic_cast<const ImageTransform*>(&this->input());
  if (continues && before != nullptr && before->field_ == field_) {
    members_ = before->members_;
  }
  members_.push_back(this);
}

void ImageTransform::Apply(Block& block, BufferPool& pool,
                           int64_t epoch) const {
  if (members_.size() == 1) return Transform::Apply(block, pool, epoch);
  if (block.columns.empty()) return;  // Only tombstones.
  const ImageTransform* running = this;
  try {
    SettleColumns(block, pool);
    std::vector<ImagePlan> plans;
    std::shared_ptr<const ImageStep> first;
    for (const ImageTransform* member : members_) {
      running = member;
      const auto step = std::static_pointer_cast<const ImageStep>(
          member->StepFor(block.schema));
      step->Plan(block, member->ContextFor(pool, epoch), plans);
      block.schema = step->schema();
      if (!first) first = step;
    }
    first->Render(block, *block.schema, plans, pool);
  } catch (const std::exception&) {
    block.FailEveryRow(running->info().BlameCurrent());
  }
}

}  // namespace pipeline::internal
