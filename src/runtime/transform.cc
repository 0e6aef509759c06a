#include "src/runtime/transform.h"

#include <utility>

#include "src/runtime/task_stage.h"

namespace pipeline::internal {

void Step::Bury(Block& block, size_t index, size_t row,
                const Error& error) const {
  block.faults.insert(
      block.faults.begin() + static_cast<ptrdiff_t>(index),
      {.row = row,
       .error = std::make_exception_ptr(op_.Blame(error, block.addresses[row])),
       .damage = error.code() == Code::kInvalidArgument ||
                 error.code() == Code::kDataLoss});
}

Transform::Transform(OpInfo info, OpPtr input,
                     const std::function<std::string(const OpInfo&)>& describe,
                     Bind bind, bool random)
    : Op(std::move(info), std::move(input)),
      random_(random),
      ordinal_(random ? RandomOrdinal() : 0),
      arguments_(describe(this->info())),
      steps_(schema(), [this, bind = std::move(bind)](const Schema& fields) {
        return bind(this->info(), fields);
      }) {
  if (steps_.known() != nullptr) SetSchema(steps_.known()->schema());
}

void Transform::Apply(Block& block, BufferPool& pool, int64_t epoch) const {
  if (block.columns.empty()) return;  // Only tombstones.
  try {
    const std::shared_ptr<const Step> step = steps_.For(block.schema);
    step->Apply(block, {pool, Hash({ordinal_, static_cast<uint64_t>(epoch)})});
    block.schema = step->schema();
  } catch (const std::exception&) {
    block.FailEveryRow(info().BlameCurrent());
  }
}

std::unique_ptr<Stage> Transform::Open(const OpenArgs& args) const {
  return OpenFused(*this, args, nullptr);
}

TransformChain::TransformChain(const Op& last) : input_(&last) {
  while (const auto* transform = dynamic_cast<const Transform*>(input_)) {
    transforms_.insert(transforms_.begin(), transform);
    input_ = &transform->input();
  }
}

void TransformChain::Apply(Block& block, BufferPool& pool,
                           int64_t epoch) const {
  for (const Transform* transform : transforms_)
    transform->Apply(block, pool, epoch);
}

}  // namespace pipeline::internal
