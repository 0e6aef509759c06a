// What a Loader has done, and what limits it. See Loader::stats().
//
//   std::cout << loader.stats().ToString();
//
// These are plain values. Their strings are UTF-8, with control characters
// escaped and no credentials.

#ifndef PIPELINE_STATS_H_
#define PIPELINE_STATS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/location.h"

namespace pipeline {

enum class OpKind : uint8_t {
  kSource,    // Reads files or arrays.
  kStage,     // Any other of the library's own.
  kCallback,  // Calls the user's function, on threads of its own.
  kQueue,     // FromQueue().
};

// One input of a mix, over all passes. It leaves out read-ahead, but includes
// the window of a later stage that is being given out.
struct MixInputStats {
  std::string name;   // Or its index.
  double weight = 0;  // As a share of all weights.
  int64_t records = 0;
  double share = 0;     // Of all inputs' records, or of their length.
  int64_t repeats = 0;  // How often it has started again.
  int64_t length = 0;   // With MixOptions::by: that field's, in all.
};

// One op's totals over all passes. They include read-ahead.
struct OpStats {
  std::string name{};  // As in errors: "Batch", "Batch_1", ...
  OpKind kind = OpKind::kStage;
  Location location{};
  std::vector<std::string> inputs{};  // Ops' names.
  std::string data{};                 // What a source reads.
  int concurrency = 0;                // A callback's.
  int workers = 0;  // The processes or Ray actors that run it, in Python.

  int64_t records = 0;  // That it gave. After batching, they are batches.
  int64_t bytes = 0;    // Roughly, of those in memory.
  int64_t tasks = 0;    // Finished. An op that is fused into another has none.

  double cpu_seconds = 0;
  double driver_seconds = 0;  // The part of that on the driver thread.
  // CPU time on `workers`, which is no part of `cpu_seconds`.
  double worker_seconds = 0;
  // Summed over its tasks: asleep for storage or workers, or inside a callback.
  double blocked_seconds = 0;
  // Likewise, until CallbackOptions::around made its calls: in Python, for the
  // GIL.
  double lock_seconds = 0;
  // How long the next op asked for its output in vain while a thread was idle.
  // Absent for an op that is fused into another.
  std::optional<double> awaited_seconds{};
  // From 0 to 1: how much of its look-ahead was ready when it was asked for.
  std::optional<double> buffer_fill{};
  // Of the values that it wrote for fields of variable size.
  std::optional<double> padding_share{};
  // If its work is done in one pass with a later op's: that op, whose
  // `cpu_seconds` include it.
  std::string done_by{};
  std::vector<MixInputStats> mixed{};  // For a mix, one per input.
};

// What holds the training loop back.
enum class Limit : uint8_t {
  kUnknown,   // Nothing has been handed out.
  kConsumer,  // Its own work: it is not input-bound.
  kOp,
  kStorage,
  kDriver,  // The one thread that decides the order.
  kRanks,   // Other ranks, with LoaderOptions::even.
};

struct Verdict {
  Limit limit = Limit::kUnknown;
  std::string op{};  // For kOp, kStorage and kDriver: the name of the culprit.
  std::string text{};  // Some sentences, whose wording may change.

  bool input_bound() const {
    return limit != Limit::kUnknown && limit != Limit::kConsumer;
  }
};

// Totals over all passes. Those about reading include read-ahead.
struct LoaderStats {
  int64_t elements = 0;  // Handed out.
  int64_t records_read = 0;
  int64_t records_dropped = 0;  // By drop_remainder, too_long, tail or Pack().
  int64_t bytes_read = 0;       // As stored, before decompression.
  int64_t files_completed = 0;
  double wait_seconds = 0;  // That callers spent waiting for an element.
  // By Even::kStop. The elements' rows also count in records_dropped.
  int64_t elements_left = 0;
  int64_t records_left = 0;
  int64_t padding_batches = 0;  // By Even::kPad; among `elements`.

  // From each pass's start to its end, or to its latest element.
  double loop_seconds = 0;
  // Parts of `wait_seconds`: for the first element after a start or a restore,
  // and inside `all_reduce`.
  double first_wait_seconds = 0;
  double ranks_wait_seconds = 0;

  int threads = 0;
  double cpu_seconds = 0;  // Of all tasks, and the driver.
  // The driver's serial part of that: deciding, not the tasks it helps with.
  double driver_seconds = 0;
  std::optional<double> padding_share{};  // Over all ops that pad.
  std::vector<OpStats> ops{};             // Each comes after its inputs.

  // Of `loop_seconds`, and of `cpu_seconds`; from 0 to 1.
  double wait_share() const;
  double driver_share() const;

  Verdict verdict() const;
  // A table that ends in the verdict.
  std::string ToString() const;
  // An object with these members and the verdict. "ops" is keyed by name.
  std::string ToJson() const;
};

}  // namespace pipeline

#endif  // PIPELINE_STATS_H_
