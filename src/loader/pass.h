// One pass over a Dataset. It owns the driver thread, which polls the chain of
// stages, and the few finished blocks that wait for the consumer. Thread-safe.

#ifndef PIPELINE_LOADER_PASS_H_
#define PIPELINE_LOADER_PASS_H_

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "src/engine/context.h"
#include "src/engine/op.h"
#include "src/loader/prefetch_depth.h"

namespace pipeline::internal {

class Pass {
 public:
  Pass(const Op& op, LoaderResources& resources, const StageState& state,
       const PassOptions& options);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass();

  // The next block, null at the end, or nothing if it is not ready.
  std::optional<BlockPtr> TryTake();
  // Whether TryTake() would give a block, and whether it would give null.
  bool has_block();
  bool exhausted();
  // Waits until TryTake() would give something. False if `deadline` comes
  // first.
  bool WaitUntil(std::chrono::steady_clock::time_point deadline);
  // Ends the pass early, without waiting.
  void Stop() { context_.Stop(); }

  Context& context() { return context_; }

 private:
  struct Finished {
    BlockPtr block;
    Budget::Charge charge;
  };

  void Drive(const Op& op);
  // One round of the driver's work.
  void Poll() noexcept;
  // Moves blocks to `finished_` while there are some, and room.
  void Deliver();
  bool HasRoom();
  bool IsAwaited();

  Context context_;
  std::optional<Input> input_;

  std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<Finished> finished_;
  PrefetchDepth prefetch_depth_;
  bool full_ = false;  // The driver must be woken when there is room.
  bool ended_ = false;
  int waiters_ = 0;  // Consumers to wake as soon as there is one block.
  bool blocks_come_fast_ = false;  // See WaitUntil().
  // The last block, if the pass is aborted. It is allocated beforehand, since
  // the cause may be a lack of memory.
  std::shared_ptr<Block> last_;

  std::thread driver_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_PASS_H_
