// The length of a Loader's pass: known from its ops, or counted by reading.

#include <algorithm>
#include <array>
#include <utility>

#include "src/base/fail.h"
#include "src/base/system/progress.h"
#include "src/loader/loader_impl.h"
#include "src/loader/sharding_report.h"

namespace pipeline {
namespace internal {
namespace {

std::optional<int64_t> KnownLength(const LoaderImpl& loader) {
  if (loader.steps) return loader.steps;
  const std::optional<int64_t> length =
      loader.synchronizer ? loader.synchronizer->Length() : loader.op->Length();
  return length == Op::kEndless ? std::nullopt : length;
}

// Epochs are alike unless something in the pipeline is random. A worker's
// generators are seeded by the epoch, so any callback there may be.
bool EpochsMayDiffer(const LoaderImpl& loader) {
  return loader.op->FindInLineage([&](const OpTraits& each) {
    return each.order.random_draws > 0 ||
           (loader.resources.placement && each.stats.callback_threads > 0);
  }) != nullptr;
}

void CheckCountable(const Op& op) {
  if (op.Length() == Op::kEndless || op.cycle(false) != nullptr) {
    Fail(Code::kFailedPrecondition,
         "A pass over {} never ends, so it cannot be counted. Give the Loader "
         "steps= instead.",
         op.DataName());
  }
  if (const Op* queue = op.FindQueue()) {
    Fail(Code::kFailedPrecondition,
         "To count what {} gives would use it up. Give the Loader steps= "
         "instead.",
         queue->info().label());
  }
}

// Runs a pass of its own on the CPU, so that it shows in none of the Loader's
// statistics, and warns of nothing twice.
int64_t CountByReading(const LoaderImpl& loader, const StageState& start,
                       PassOptions options, const std::function<void()>& poll) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kPollInterval(50);
  const std::optional<size_t> memory = loader.resources.budget.explicit_limit();
  LoaderResources resources = {
      loader.resources.executor,
      Budget(memory ? std::optional<int64_t>(*memory) : std::nullopt,
             loader.resources.budget.limit()),
      MakeProfile(*loader.op, false), std::nullopt, loader.resources.placement};
  options.downstream.dry_run = true;
  Pass pass(*loader.root, resources, start, options);
  ProgressReport progress(SlowWork::kCounting);
  int64_t count = 0;
  for (Clock::time_point due = Clock::now() + kPollInterval;;) {
    if (const std::optional<BlockPtr> block = pass.TryTake()) {
      if (!*block) return count;
      if (!(*block)->faults.empty())
        std::rethrow_exception((*block)->faults[0].error);
      count += static_cast<int64_t>((*block)->rows());
    } else {
      pass.WaitUntil(due);
    }
    if (Clock::now() < due) continue;
    progress.Set({.bytes = resources.counters.bytes_read, .elements = count});
    if (poll) poll();
    due = Clock::now() + kPollInterval;
  }
}

// The length on which `even` will end all ranks. A rank whose own count fails
// still takes part, so that the others do not wait for it.
int64_t AgreeOnCount(const std::function<int64_t()>& count_own, Even even,
                     const AllReduce& all_reduce) {
  int64_t own = 0;
  std::exception_ptr error;
  try {
    own = count_own();
    if (own > INT32_MAX) {
      Fail(Code::kOutOfRange,
           "A pass has {} elements, but ranks can agree on at most {}.", own,
           INT32_MAX);
    }
  } catch (const std::exception&) {
    error = std::current_exception();
    own = 0;
  }
  std::array<int64_t, 3> maxima = {error ? 1 : 0, own, -own};
  all_reduce(maxima);
  if (error) std::rethrow_exception(error);
  if (maxima[0] != 0)
    Fail(Code::kAborted, "Another rank failed while it counted its elements.");
  return even == Even::kStop ? -maxima[2] : maxima[1];
}

}  // namespace
}  // namespace internal

std::optional<int64_t> Loader::Length() const {
  if (const std::optional<int64_t> known = internal::KnownLength(*impl_))
    return known;
  if (impl_->inherited()) return std::nullopt;
  const Impl::Lock lock = impl_->Acquire();
  const auto counted = impl_->counts.find(impl_->epoch);
  return counted != impl_->counts.end() ? counted->second : impl_->last_count;
}

int64_t Loader::Count(const CountOptions& options) {
  if (options.epoch) internal::CheckEpoch(*options.epoch);
  if (options.epoch && options.remaining)
    internal::FailArgument("Only the current epoch has a remainder to count.");
  const std::optional<int64_t> known = internal::KnownLength(*impl_);
  Impl::Lock lock = impl_->Acquire();
  if (known && !options.remaining) return *known;
  if (impl_->steps) return *impl_->steps - impl_->step;
  internal::CheckCountable(*impl_->op);
  const int64_t epoch = options.epoch.value_or(impl_->epoch);
  internal::StageState start;
  if (options.remaining) {
    start = impl_->position.Save();
  } else if (!impl_->counts.empty() && !internal::EpochsMayDiffer(*impl_)) {
    return impl_->counts.begin()->second;
  } else if (const auto found = impl_->counts.find(epoch);
             found != impl_->counts.end()) {
    return found->second;
  }
  const internal::PassOptions pass = impl_->OptionsFor(epoch);
  lock.unlock();

  const auto count_own = [&] {
    return internal::CountByReading(*impl_, start, pass, options.poll);
  };
  const int64_t count =
      impl_->synchronizer && impl_->all_reduce
          ? internal::AgreeOnCount(count_own, impl_->synchronizer->even(),
                                   impl_->all_reduce)
          : count_own();
  if (options.remaining) return count;
  lock.lock();
  impl_->counts[epoch] = count;
  impl_->last_count = count;
  if (impl_->synchronizer) impl_->synchronizer->NoteCounted();
  return count;
}

bool Loader::StepsMayDiffer() const {
  if (impl_->steps || impl_->synchronizer || impl_->codec.shard().world == 1)
    return false;
  const auto lengths = internal::LengthsOfRanks(*impl_->op);
  return !lengths || lengths->min != lengths->max;
}

}  // namespace pipeline
