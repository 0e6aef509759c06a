// How a stage works in parallel. Each task makes a block, and the blocks
// are taken in launch order, so threads cannot change the output. Only the
// driver calls it.

#ifndef PIPELINE_ENGINE_LOOKAHEAD_H_
#define PIPELINE_ENGINE_LOOKAHEAD_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "src/data/block.h"
#include "src/engine/context.h"

namespace pipeline::internal {

class Lookahead {
 public:
  // Without an executor, tasks run on the Loader's.
  Lookahead(Context& context, Budget budget, Budget::Use use,
            std::shared_ptr<Executor> executor = nullptr)
      : context_(&context),
        budget_(std::move(budget)),
        use_(use),
        executor_(std::move(executor)) {}

  // Whether another task, expected to make `bytes`, fits within the budget and
  // within `depth` tasks. There is always room for one.
  bool HasRoom(size_t depth, size_t bytes) const {
    return slots_.empty() ||
           (slots_.size() < depth && budget_.HasRoom(use_, bytes));
  }
  enum class When : uint8_t {
    kInTurn,
    kFirst,  // Ahead of the tasks that wait.
    kNow,    // On the driver, since launching would cost more.
  };
  void Launch(size_t expected_bytes, std::function<Block()> task,
              When when = When::kInTurn);

  // The oldest task's result, or null if it is not ready. Rethrows its error.
  BlockPtr Pop();

  const Budget& budget() const { return budget_; }
  size_t size() const { return slots_.size(); }
  // Whether the newest task has yet to finish.
  bool busy() const;

 private:
  struct Slot;

  Context* context_;
  Budget budget_;
  Budget::Use use_;
  std::shared_ptr<Executor> executor_;
  std::deque<std::shared_ptr<Slot>> slots_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_LOOKAHEAD_H_
