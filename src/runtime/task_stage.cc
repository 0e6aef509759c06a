#include "src/runtime/task_stage.h"

#include <utility>

#include "src/runtime/transform.h"

namespace pipeline::internal {
namespace {

class FusedStage : public TaskStage {
 public:
  FusedStage(const Op& last, const OpenArgs& args,
             std::function<void(Block&)> finish)
      : TaskStage(args),
        chain_(last),
        finish_(std::move(finish)),
        input_(chain_.input(), args) {}

 private:
  std::function<Block()> PlanTask() override {
    BlockPtr rows = input_.Next();
    if (!rows) return nullptr;
    return [this, rows = std::move(rows)] {
      Block block = *rows;
      chain_.Apply(block, context().pool(), epoch());
      if (finish_) finish_(block);
      return block;
    };
  }

  bool exhausted() const override { return input_.done(); }

  TransformChain chain_;
  std::function<void(Block&)> finish_;
  Input input_;
};

}  // namespace

TaskStage::TaskStage(const OpenArgs& args, int threads)
    : context_(&args.context),
      epoch_(args.epoch),
      depth_(2 * (threads > 0 ? threads : args.context.threads()) + 2),
      lookahead_(args.context, Budget::Share::kResults,
                 threads > 0 ? ThreadExecutor(threads + 1) : nullptr) {}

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
  while (!failed_ && lookahead_.HasRoom(result_bytes_ ? depth_ : 1,
                                        result_bytes_.value_or(0))) {
    std::function<Block()> task;
    try {
      task = PlanTask();
    } catch (const std::exception&) {
      // It must not overtake the tasks planned before.
      task = [error = std::current_exception()]() -> Block {
        std::rethrow_exception(error);
      };
      failed_ = true;
    }
    if (!task) break;
    lookahead_.Launch(result_bytes_.value_or(0), std::move(task));
  }
}

std::unique_ptr<Stage> OpenFused(const Op& last, const OpenArgs& args,
                                 std::function<void(Block&)> finish) {
  return std::make_unique<FusedStage>(last, args, std::move(finish));
}

}  // namespace pipeline::internal
