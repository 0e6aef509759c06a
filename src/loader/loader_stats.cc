// What a Loader reports about its work.

#include <utility>

#include "src/base/fail.h"
#include "src/loader/loader_impl.h"
#include "src/report/report.h"

namespace pipeline {
namespace internal {
namespace {

// Nothing unless the Loader traces.
std::optional<Trace> TraceOf(const LoaderImpl& loader) {
  const LoaderImpl::Lock lock = loader.Acquire();
  const TraceLog* log = loader.resources.profile->trace();
  return log != nullptr ? std::optional(log->Copy()) : std::nullopt;
}

}  // namespace

std::vector<MixTally> LoaderImpl::MixTallies() const {
  std::vector<MixTally> sums = earlier_tallies;
  if (has_mix) AddTallies(position.Save().Tallies(), sums);
  return sums;
}

}  // namespace internal

std::vector<Skipped> Loader::skipped() const {
  const Impl::Lock lock = impl_->Acquire();
  std::vector<Skipped> all = impl_->skipped;
  if (!impl_->pass) return all;
  // Leave out what was skipped during read-ahead, unless the pass has failed.
  const bool faulted = impl_->block && impl_->block->good_rows() == impl_->row;
  for (Skipped& one : impl_->pass->context().skipped(
           faulted ? SIZE_MAX : impl_->position.Save().SkipsPassed())) {
    all.push_back(std::move(one));
  }
  return all;
}

LoaderStats Loader::stats() const {
  const Impl::Lock lock = impl_->Acquire();
  LoaderStats stats = impl_->stats;
  stats.records_read = impl_->resources.counters.records_read;
  stats.records_dropped = impl_->resources.counters.records_dropped;
  stats.bytes_read = impl_->resources.counters.bytes_read;
  stats.files_completed = impl_->resources.counters.files_completed;
  stats.threads = impl_->resources.executor->concurrency();
  impl_->resources.profile->Report(stats);
  internal::ReportMixes(*impl_->op, impl_->MixTallies(), stats);
  return stats;
}

void Loader::CountWait(std::chrono::steady_clock::time_point start,
                       std::chrono::steady_clock::time_point end) {
  const Impl::Lock lock = impl_->Acquire();
  if (impl_->phase == Impl::Phase::kUnderWay)
    impl_->clock.Waited(internal::NanosOf(start), internal::NanosOf(end));
}

std::string Loader::TraceJson() const {
  const std::optional<internal::Trace> trace = internal::TraceOf(*impl_);
  if (!trace) {
    internal::Fail(
        Code::kFailedPrecondition,
        "This Loader keeps no trace. Make it with the option `trace` set.");
  }
  return internal::TraceJson(stats(), *trace);
}

std::string Loader::ReportHtml() const {
  return internal::ReportHtml(stats(), internal::TraceOf(*impl_));
}

}  // namespace pipeline
