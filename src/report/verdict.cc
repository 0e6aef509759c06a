// Says what limits the training loop. Starting at the last op, it follows the
// waiting upstream, to the op that was awaited while its own input was not. If
// that op's tasks were asleep, they are the cause. Otherwise the cores are the
// limit, and it names the op that uses them most.

#include <algorithm>
#include <map>
#include <string_view>

#include "pipeline/stats.h"
#include "src/base/fail.h"
#include "src/report/stats_text.h"

namespace pipeline {
namespace internal {
namespace {

// Whether the loop waited enough to matter. A slow start is no reason to tune
// the pipeline, unless it was most of the run.
bool IsInputBound(const LoaderStats& stats) {
  constexpr double kNoticeable = 0.05;
  return stats.wait_share() >= 0.5 ||
         Fraction(stats.wait_seconds - stats.first_wait_seconds,
                  stats.loop_seconds - stats.first_wait_seconds) >= kNoticeable;
}

double AwaitedSeconds(const OpStats* op) {
  return op != nullptr ? op->awaited_seconds.value_or(0) : 0;
}

// Null if no op was awaited for much of the loop's wait.
const OpStats* StalledOp(const LoaderStats& stats) {
  // For each op: itself, or if it is fused, the stage that feeds it.
  std::map<std::string_view, const OpStats*> stages;
  const auto slowest_input = [&](const OpStats& op) {
    const OpStats* slowest = nullptr;
    for (const std::string& name : op.inputs) {
      if (AwaitedSeconds(stages[name]) > AwaitedSeconds(slowest))
        slowest = stages[name];
    }
    return slowest;
  };
  for (const OpStats& op : stats.ops)
    stages[op.name] = op.awaited_seconds ? &op : slowest_input(op);

  const OpStats* stalled = nullptr;
  const OpStats* next = stages[stats.ops.back().name];
  double min = stats.wait_seconds / 4;
  for (size_t steps = 0; steps < stats.ops.size() && next != nullptr &&
                         AwaitedSeconds(next) >= min;
       ++steps) {
    stalled = next;
    min = AwaitedSeconds(stalled) / 2;
    next = slowest_input(*stalled);
  }
  return stalled;
}

const OpStats& OpWithMost(const LoaderStats& stats, double OpStats::*seconds) {
  return *std::ranges::max_element(stats.ops, {}, seconds);
}

std::string NameAndPlace(const OpStats& op) {
  if (op.location.file.empty()) return op.name;
  return fmt::format("{} ({})", op.name, PlaceText(op.location));
}

Verdict ExplainStorage(const LoaderStats& stats, const OpStats& op) {
  const auto rate = static_cast<int64_t>(static_cast<double>(stats.bytes_read) /
                                         std::max(stats.loop_seconds, 1e-3));
  return {
      Limit::kStorage, op.name,
      fmt::format(
          "The limit is storage: the reads of {} were blocked for {} in "
          "all, and {}/s arrived. Faster or nearer storage, a local cache "
          "of remote files, compression, or fewer and larger files would "
          "help. For URLs, more memory allows more requests at once.",
          NameAndPlace(op), SecondsText(op.blocked_seconds), BytesText(rate))};
}

Verdict ExplainCallback(const OpStats& op) {
  // Calls that share a lock sleep while the others compute, so leave that out.
  const double asleep = op.blocked_seconds + op.lock_seconds -
                        (op.concurrency - 1) * op.cpu_seconds;
  std::string advice;
  if (asleep < op.cpu_seconds) {
    advice = fmt::format(
        "computed for {}. {}", SecondsText(op.cpu_seconds),
        op.inputs.empty()
            ? "Let it give only what names each record, and do the work in "
              "later stages."
            : "In Python it holds the GIL, so give it processes= to use more "
              "cores, or concurrency= if it releases the GIL. Or do that work "
              "with native stages, on many records at once (map_many), or "
              "ahead of time.");
  } else if (op.lock_seconds > op.blocked_seconds) {
    advice = fmt::format(
        "waited {} for its lock, which in Python is the GIL. {} native stages "
        "instead, or run less Python on other threads.",
        SecondsText(op.lock_seconds),
        op.inputs.empty() ? "Use" : "Give it processes=, use");
  } else {
    advice = fmt::format(
        "was blocked for {}, and computed for only {}. {}",
        SecondsText(op.blocked_seconds), SecondsText(op.cpu_seconds),
        op.inputs.empty()
            ? "Move what it waits for into a map with a concurrency above 1."
            : fmt::format("Raise its concurrency, which is {}.",
                          op.concurrency));
  }
  return {Limit::kOp, op.name,
          fmt::format("The limit is {}, whose function {}", NameAndPlace(op),
                      advice)};
}

// `stalled` is the last op of its chain, so it need not be the costly one.
Verdict ExplainWorkers(const LoaderStats& stats, const OpStats& stalled) {
  const OpStats& most = OpWithMost(stats, &OpStats::worker_seconds);
  const OpStats& op = most.worker_seconds > 0 ? most : stalled;
  double seconds = 0;
  for (const OpStats& each : stats.ops) seconds += each.worker_seconds;
  return {
      Limit::kOp, op.name,
      fmt::format("The limit is the workers, on which {} takes the most "
                  "CPU time, {}. It has {}, and {:.1f} cores were at work "
                  "there. More would help (processes=, or workers= on Ray) "
                  "if there are cores for them, or if they mostly wait.",
                  NameAndPlace(op), SecondsText(op.worker_seconds), op.workers,
                  seconds / std::max(stats.loop_seconds, 1e-9))};
}

Verdict ExplainDriver(const LoaderStats& stats) {
  const OpStats& op = OpWithMost(stats, &OpStats::driver_seconds);
  return {Limit::kDriver, op.name,
          fmt::format(
              "The limit is the driver, the one thread that puts records in "
              "order: it does {} of the work, most of all for {}. More threads "
              "will not help. Larger batches or records would, or several "
              "Loaders that each read a shard.",
              PercentText(stats.driver_share()), NameAndPlace(op))};
}

Verdict ExplainCores(const LoaderStats& stats) {
  constexpr double kBusy = 0.7;
  const OpStats& op = OpWithMost(stats, &OpStats::cpu_seconds);
  if (op.workers > 0) return ExplainWorkers(stats, op);
  if (op.kind == OpKind::kCallback) return ExplainCallback(op);
  const std::string joined = OpsDoneBy(stats, op);
  const double cores = stats.cpu_seconds / std::max(stats.loop_seconds, 1e-9);
  return {
      Limit::kOp, op.name,
      fmt::format(
          "The limit is CPU time, of which {}{} takes the most, {}. With "
          "threads={}, {:.1f} cores were at work, so {}",
          NameAndPlace(op),
          joined.empty() ? "" : fmt::format(", with the work of {},", joined),
          PercentText(Fraction(op.cpu_seconds, stats.cpu_seconds)),
          stats.threads, cores,
          cores >= kBusy * stats.threads
              ? "more threads on more cores would help, or less work in that "
                "op."
              : "more threads will not help: other work has the cores, or too "
                "little can be done at once, as with one compressed file or "
                "little memory. Less work in that op would.")};
}

Verdict FindCause(const LoaderStats& stats) {
  if (stats.ranks_wait_seconds > stats.wait_seconds / 2) {
    return {Limit::kRanks, "",
            fmt::format("The limit is another rank, for which `even` waited "
                        "{}. Look at the statistics of the rank that waited "
                        "least.",
                        SecondsText(stats.ranks_wait_seconds))};
  }
  if (const OpStats* op = StalledOp(stats)) {
    if (op->workers > 0) return ExplainWorkers(stats, *op);
    if (op->kind == OpKind::kCallback) return ExplainCallback(*op);
    if (op->kind == OpKind::kSource && op->blocked_seconds > op->cpu_seconds &&
        op->blocked_seconds > AwaitedSeconds(op) / 4) {
      return ExplainStorage(stats, *op);
    }
    if (op->kind == OpKind::kQueue &&
        AwaitedSeconds(op) > 2 * op->cpu_seconds) {
      return {Limit::kOp, op->name,
              fmt::format("The limit is whatever feeds {}, whose queue was "
                          "empty for {}. Feed it faster, or from more threads.",
                          NameAndPlace(*op), SecondsText(AwaitedSeconds(op)))};
    }
  }
  // Above this, the driver's serial work is more than one thread's fair part.
  const double min = std::min(0.8 / std::max(stats.threads - 1, 1), 0.5);
  return stats.driver_share() >= min ? ExplainDriver(stats)
                                     : ExplainCores(stats);
}

std::string Remarks(const LoaderStats& stats) {
  constexpr double kMuchPadding = 0.3;
  constexpr double kSlowStart = 0.05;
  std::string text;
  if (stats.first_wait_seconds > stats.wait_seconds / 2 &&
      stats.first_wait_seconds > kSlowStart * stats.loop_seconds) {
    text += fmt::format(
        " Starting passes took {} of the run; a smaller shuffle window or "
        "longer passes would lessen that.",
        PercentText(Fraction(stats.first_wait_seconds, stats.loop_seconds)));
  }
  if (stats.padding_share.value_or(0) >= kMuchPadding) {
    text += fmt::format(
        " Padding is {} of the values; grouping by length (bucket, "
        "batch_by_length) or packing can save the model that work.",
        PercentText(stats.padding_share.value_or(0)));
  }
  return text;
}

}  // namespace
}  // namespace internal

Verdict LoaderStats::verdict() const {
  if (elements == 0 || ops.empty()) {
    return {.text = "There is no verdict, since nothing has been handed out."};
  }
  Verdict verdict;
  if (internal::IsInputBound(*this)) {
    verdict = internal::FindCause(*this);
    verdict.text =
        fmt::format("The loop is input-bound: it waited {} of the time. {}",
                    internal::PercentText(wait_share()), verdict.text);
  } else {
    verdict.limit = Limit::kConsumer;
    verdict.text = fmt::format(
        "The loop is not input-bound: once under way, it waited {} of the "
        "time. The limit is its own work, so a faster pipeline would not help.",
        internal::PercentText(
            internal::Fraction(wait_seconds - first_wait_seconds,
                               loop_seconds - first_wait_seconds)));
  }
  verdict.text += internal::Remarks(*this);
  return verdict;
}

}  // namespace pipeline
