// What a Loader holds. loader.cc steps through the data, loader_state.cc saves
// and moves the position, loader_count.cc finds the length of a pass, and
// loader_stats.cc reports.
//
// A Pass goes through the data once, which is a round. Without `steps`, a round
// is also the user's pass. With it, the user's passes are cut from one round
// after another.

#ifndef PIPELINE_LOADER_LOADER_IMPL_H_
#define PIPELINE_LOADER_LOADER_IMPL_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/loader.h"
#include "src/base/system/process.h"
#include "src/engine/op_metrics.h"
#include "src/engine/resume/streams.h"
#include "src/loader/loop_clock.h"
#include "src/loader/pass.h"
#include "src/loader/state.h"
#include "src/loader/step_synchronizer.h"

namespace pipeline::internal {

// Throws InvalidArgument if there is no such epoch.
void CheckEpoch(int64_t epoch);

struct LoaderImpl {
  using Lock = std::unique_lock<std::mutex>;
  enum class Phase : uint8_t { kAboutToStart, kUnderWay, kEnded };

  LoaderImpl(OpPtr last, const LoaderOptions& options);
  LoaderImpl(const LoaderImpl&) = delete;
  LoaderImpl& operator=(const LoaderImpl&) = delete;
  ~LoaderImpl();

  // Whether this is a forked child, which lacks the Loader's threads.
  bool inherited() const { return generation != ForkGeneration(); }
  // Takes the lock. Throws FailedPrecondition if inherited().
  Lock Acquire() const;

  // These three take the lock themselves, or do without.
  std::optional<Element> Next();
  void EmitWarnings();
  // From the states of all ranks, or from this rank's own.
  void Restore(const std::vector<LoaderState>& states);

  // The rest need the lock.
  // Starts what is needed, and returns whether Next() would not have to wait.
  bool Prepare();
  // Waits for that, without the lock. False if the time runs out.
  bool Await(Lock& lock, std::chrono::nanoseconds timeout);
  void EndPass();
  void StartNextRound();
  // Abandons the Pass under way. The next one opens at `state`.
  void MoveTo(LoaderState state);
  PassOptions OptionsFor(int64_t pass_round) const;
  // Keeps the records before the position from going back into their queues.
  void MarkQueuesDelivered();
  // Warns if this first pass repeats the order of another Loader's.
  void CheckRerun();
  // What the mixes have given, up to the last element handed out.
  std::vector<MixTally> MixTallies() const;

  const uint32_t generation = ForkGeneration();
  const OpPtr op;
  const OpPtr root = WithStreams(op);  // What a Pass opens.
  const Sharding sharding;
  const Device device;
  const bool reads_queue = op->FindQueue() != nullptr;
  const bool has_mix = HasMix(*op);
  const std::optional<int64_t> steps;
  const std::function<void(const std::string&)> on_warning;
  const StateCodec codec;
  LoaderResources resources;
  const AllReduce all_reduce;

  mutable std::mutex mutex;  // Guards all that follows.
  Phase phase = Phase::kAboutToStart;
  int64_t epoch = 0;  // These three are as in LoaderState.
  int64_t round = 0;
  int64_t step = 0;
  Position position;  // After the last element handed out.
  std::shared_ptr<const RunHistory> history;  // As in LoaderState.
  // What Count() has found by reading: for each epoch, and last.
  std::map<int64_t, int64_t> counts;
  std::optional<int64_t> last_count;
  std::optional<StepSynchronizer> synchronizer;
  std::shared_ptr<Pass> pass;
  std::shared_ptr<EvenPass> even_pass;  // Wraps `pass`, if ranks end evenly.
  BlockPtr block;  // The next element is this block's `row`.
  size_t row = 0;
  int64_t empty_rounds = 0;               // In a row.
  std::vector<Skipped> skipped;           // By the round that ended last.
  std::vector<MixTally> earlier_tallies;  // Of the rounds that have ended.
  bool is_preview = false;
  // False only in the first pass, unless the user chose its epoch.
  bool may_rerun = false;
  LoaderStats stats;
  LoopClock clock{stats, resources.profile->trace()};
};

}  // namespace pipeline::internal

class pipeline::Loader::Impl : public pipeline::internal::LoaderImpl {
 public:
  using LoaderImpl::LoaderImpl;
};

#endif  // PIPELINE_LOADER_LOADER_IMPL_H_
