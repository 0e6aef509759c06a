#include "src/runtime/transform.h"

#include <utility>

namespace pipeline::internal {
namespace {

class FusedStage : public TaskStage {
 public:
  FusedStage(const Op& last, const OpenArgs& args)
      : TaskStage(args.context), chain_(last), input_(chain_.input(), args) {}

 private:
  std::function<Block()> PlanTask() override {
    BlockPtr rows = input_.Next();
    if (!rows) return nullptr;
    return [this, rows = std::move(rows)] {
      Block block = *rows;
      chain_.Apply(block, context().pool());
      return block;
    };
  }

  bool exhausted() const override { return input_.done(); }

  TransformChain chain_;
  Input input_;
};

}  // namespace

std::unique_ptr<Stage> Transform::Open(const OpenArgs& args) const {
  return std::make_unique<FusedStage>(*this, args);
}

void Transform::Bury(Block& block, size_t index, size_t row,
                     const Error& error) const {
  block.faults.insert(block.faults.begin() + static_cast<ptrdiff_t>(index),
                      {row, std::make_exception_ptr(
                                info().Blame(error, block.addresses[row]))});
}

TransformChain::TransformChain(const Op& last) : input_(&last) {
  while (const auto* transform = dynamic_cast<const Transform*>(input_)) {
    transforms_.insert(transforms_.begin(), transform);
    input_ = transform->input().get();
  }
}

void TransformChain::Apply(Block& block, BufferPool& pool) const {
  for (const Transform* transform : transforms_) {
    transform->Apply(block, pool);
    block.schema = transform->schema();
  }
}

BlockPtr TaskStage::Next() {
  Refill();
  BlockPtr block = lookahead_.Pop();
  if (block) {
    result_bytes_ = block->bytes();
    Refill();
  }
  return block;
}

void TaskStage::Refill() {
  // One task at a time until it is known how much memory a result takes.
  const size_t depth = result_bytes_ ? 2 * context_->threads() + 2 : 1;
  while (lookahead_.HasRoom(depth, result_bytes_.value_or(0))) {
    std::function<Block()> task = PlanTask();
    if (!task) break;
    lookahead_.Launch(result_bytes_.value_or(0), std::move(task));
  }
}

}  // namespace pipeline::internal
