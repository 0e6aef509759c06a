// Runs a Dataset in the background, and hands out its elements in order.
//
//   Loader loader(dataset);
//   for (int epoch = 0; epoch < 3; ++epoch)
//     for (Element& batch : loader) Step(batch["tokens"]);
//
// Files, pipeline and seed fix every byte, whatever the options. All methods
// are thread-safe. In a forked child, an inherited Loader throws.

#ifndef PIPELINE_LOADER_H_
#define PIPELINE_LOADER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/element.h"
#include "pipeline/error.h"
#include "pipeline/executor.h"
#include "pipeline/stats.h"
#include "pipeline/tensor.h"

namespace pipeline {

// How ranks whose data ends at different steps all end on the same one.
enum class Even : uint8_t {
  kStop,  // With the first to end. LoaderStats says what the others left.
  kPad,   // With the last. The others give batches that have no valid row.
};

// Replaces each value with its maximum over all ranks, or throws. All ranks
// call it at the same steps with equally many values, which fit in 32 bits.
using AllReduce = std::function<void(std::span<int64_t> values)>;

struct LoaderOptions {
  // How many threads work at once; by default, DefaultThreads().
  std::optional<int> threads{};
  // Bytes of read-ahead; by default 32 MiB a thread, and at least 256 MiB. If
  // it is given, a shuffle window larger than this is a ResourceExhausted.
  std::optional<int64_t> memory{};
  // Makes every pass this many elements of a stream that goes through the data
  // again and again. epoch() then counts the passes.
  std::optional<int64_t> steps{};
  // Replaces TbbExecutor(threads).
  std::shared_ptr<Executor> executor{};
  // Gets each warning once, from Next(). By default they go to standard error.
  std::function<void(const std::string&)> on_warning{};
  // Ends all ranks on the same step. kPad needs BatchOptions::valid.
  std::optional<Even> even{};
  // For `even`, which calls it now and then inside Next() or WaitFor(), on the
  // caller's thread and whatever the timeout; and for GatherStates().
  AllReduce all_reduce{};
  // Where numbers are delivered; strings and the shapes of ragged fields stay
  // on the CPU. A GPU that cannot be used is a FailedPrecondition. See
  // Tensor::UseOnStream().
  Device device{};
  // Keeps the latest 200,000 spans of time, about 7 MB, and the lengths of
  // records, for TraceJson() and ReportHtml().
  bool trace = false;
};

// Damage that Dataset::SkipErrors() dropped.
struct Skipped {
  Error error;  // Its place() says where.
  // If bytes could not be read as records: where reading went on, or -1 if the
  // rest of the file is lost.
  std::optional<int64_t> end_offset{};
};

// How a pipeline divides its data among ranks.
struct Sharding {
  // Its shards'. Without any that divides, rank 0 of 1.
  int64_t rank = 0;
  int64_t world = 1;
  // The name and line of a source that no shard covers, if there is one.
  std::string unsharded{};
  // The steps that decide which rank gets a record. All ranks need the same.
  std::vector<std::string> deal{};
};

// What may differ from the run that saved a state. Each input goes on from its
// place, and no record is repeated or lost.
struct Allow {
  bool weights = false;  // A mix's. The new shares hold from here on.
  // A mix's inputs, and with them its weights. An input is known by its name,
  // or else by its steps.
  bool inputs = false;
  bool steps = false;  // LoaderOptions::steps.
  bool batch = false;  // The size of the last Batch().
};

struct CountOptions {
  // By default, the one under way or about to start.
  std::optional<int64_t> epoch{};
  // Counts only what is left of the current pass. Length() does not change.
  bool remaining = false;
  // Called every 50 ms, on the caller's thread. It may throw, to give up.
  std::function<void()> poll{};
};

class Loader {
 public:
  class Iterator;

  explicit Loader(const Dataset& dataset, const LoaderOptions& options = {});

  // Starts a pass, and abandons the one under way. Each pass is the next epoch,
  // except that the one after RestoreState() continues from that state.
  void StartPass();
  // The pass's next element, or nothing at its end. After a fault it throws,
  // again on every call, so that a fault never looks like the end.
  std::optional<Element> Next();
  // Waits until Next() would not. False if `timeout` passes first.
  bool WaitFor(std::chrono::nanoseconds timeout);

  // The element that follows the last one handed out, in this pass or the next,
  // or nothing if a whole pass is empty. It moves nothing and involves no other
  // rank, since it reads by itself.
  std::optional<Element> Peek() const;
  // For a caller that must not block: the Loader whose Next() gives that.
  Loader Preview() const;

  // StartPass() and Next(), for a range-based loop.
  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

  // The epoch under way, or about to start.
  int64_t epoch() const;
  // Picks the next pass's epoch. Keeps a restored position that lies in it.
  void SetEpoch(int64_t epoch);

  // The elements in a whole pass, if that is known without reading. Otherwise
  // what Count() found for this epoch, or else what it found last.
  std::optional<int64_t> Length() const;
  // The elements in a whole pass. If need be it reads one, by itself and moving
  // nothing. With `even` it gives the length on which the ranks will end, and
  // all must call it. Throws FailedPrecondition if the pass is endless, or
  // reads a queue.
  int64_t Count(const CountOptions& options = {});
  const Sharding& sharding() const;
  // Whether it is sharded, and nothing makes all ranks' passes equally long.
  bool StepsMayDiffer() const;

  // A few kilobytes of JSON: the position after the last element handed out.
  std::string SaveState() const;
  // Throws FailedPrecondition, saying what differs, if the state is of other
  // data or another pipeline, and InvalidArgument if it is not a state. The
  // message names the `allow` that would serve, if any.
  void RestoreState(std::string_view state, const Allow& allow = {});
  // SaveState() of every rank, in order, through `all_reduce`. All must call
  // it.
  std::vector<std::string> GatherStates() const;
  // From the states of all ranks, in any order, on any number of ranks.
  void RestoreStates(const std::vector<std::string>& states,
                     const Allow& allow = {});

  // What was dropped before the elements handed out, in the pass under way or
  // just ended. A restored state brings the count, but not the list.
  std::vector<Skipped> skipped() const;
  LoaderStats stats() const;
  // Counts as waiting some time of the pass under way that the loop lost to
  // this Loader outside its calls, as in taking back a lock that its callbacks
  // hold. Python does so for the GIL.
  void CountWait(std::chrono::steady_clock::time_point start,
                 std::chrono::steady_clock::time_point end);
  // What each thread did, as a file for Perfetto. Throws FailedPrecondition
  // without LoaderOptions::trace.
  std::string TraceJson() const;
  // A web page that needs no other file: the verdict, the graph and the time
  // per op, and with LoaderOptions::trace a timeline and histograms of lengths.
  std::string ReportHtml() const;

 private:
  friend struct internal::Access;

  class Impl;
  struct Deleter {
    void operator()(Impl* impl) const;
  };
  explicit Loader(Impl* impl) : impl_(impl) {}

  std::unique_ptr<Impl, Deleter> impl_;
};

class Loader::Iterator {
 public:
  using value_type = Element;
  using difference_type = std::ptrdiff_t;

  explicit Iterator(Loader& loader) : loader_(&loader) { ++*this; }

  Element& operator*() const { return *element_; }
  Element* operator->() const { return &*element_; }
  Iterator& operator++() {
    element_.reset();  // So that its buffers can serve the next one.
    element_ = loader_->Next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t) const { return !element_; }

 private:
  Loader* loader_;
  mutable std::optional<Element> element_;
};

}  // namespace pipeline

#endif  // PIPELINE_LOADER_H_
