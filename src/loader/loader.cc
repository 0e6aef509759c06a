#include "pipeline/loader.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "src/base/fail.h"
#include "src/base/forever.h"
#include "src/base/system/process.h"
#include "src/base/text.h"
#include "src/engine/op_metrics.h"
#include "src/engine/resume/streams.h"
#include "src/loader/delivery.h"
#include "src/loader/loop_clock.h"
#include "src/loader/pass.h"
#include "src/loader/rank_lengths.h"
#include "src/loader/rerun.h"
#include "src/loader/sharding_report.h"
#include "src/loader/state.h"
#include "src/loader/step_synchronizer.h"
#include "src/report/report.h"

namespace pipeline {
namespace {

using Clock = std::chrono::steady_clock;
using internal::kForever;
using internal::Pass;

std::shared_ptr<Executor> ChooseExecutor(const LoaderOptions& options) {
  if (options.memory && *options.memory <= 0) {
    internal::FailArgument(
        "memory is {}, but must be a number of bytes above 0.",
        *options.memory);
  }
  if (options.steps && *options.steps <= 0) {
    internal::FailArgument("steps is {}, but must be at least 1.",
                           *options.steps);
  }
  if (options.executor) return options.executor;
  return TbbExecutor(options.threads.value_or(DefaultThreads()));
}

int64_t NanosOf(Clock::time_point time) {
  return time.time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace

// A Pass goes through the data once. Without `steps` that is also the user's
// pass; with it, the user's passes are cut from one Pass after another.
class Loader::Impl {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Impl(internal::OpPtr op, const LoaderOptions& options)
      : op_(std::move(op)),
        sharding_(internal::ShardingOf(*op_)),
        device_(options.device),
        steps_(options.steps),
        on_warning_(options.on_warning),
        codec_(*op_, steps_),
        resources_(ChooseExecutor(options), options.memory,
                   std::make_shared<internal::Profile>(*op_, options.trace)),
        all_reduce_(options.all_reduce) {
    resources_.delivery = internal::Delivery::To(options.device, *op_);
    if (!options.even) return;
    LoaderOptions timed = options;
    if (all_reduce_) {
      timed.all_reduce = [this](std::span<int64_t> values) {
        const int64_t start = internal::NowNanos();
        all_reduce_(values);
        ranks_wait_.Add(internal::NowNanos() - start);
      };
    }
    synchronizer_.emplace(*op_, timed, codec_.pipeline(), resources_, stats_);
  }

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    try {
      MarkQueuesDelivered();
    } catch (const std::exception&) {
      return;  // Then a queue only gets back more than it must.
    }
  }

  Impl* NewPreview() const {
    const Lock lock = Acquire();
    if (pass_ && reads_queue_) {
      internal::Fail(Code::kFailedPrecondition,
                     "The pass under way has read ahead in a queue, so the "
                     "next element cannot be read again. Peek before a pass.");
    }
    auto preview = std::make_unique<Impl>(
        op_, LoaderOptions{.steps = steps_,
                           .executor = resources_.executor,
                           .on_warning = [](const std::string&) {},
                           .device = device_});
    preview->MoveTo({epoch_, round_, 0, position_.Save()});
    preview->is_preview_ = true;
    return preview.release();
  }

  const Sharding& sharding() const { return sharding_; }

  bool inherited() const { return generation_ != internal::ForkGeneration(); }

  void StartPass() {
    const Lock lock = Acquire();
    if (phase_ == Phase::kUnderWay) EndPass();
    phase_ = Phase::kAboutToStart;
    Prepare();
  }

  bool WaitFor(std::chrono::nanoseconds timeout) {
    Lock lock = Acquire();
    return Await(lock, timeout);
  }

  std::optional<Element> Next() {
    Lock lock = Acquire();
    Await(lock, kForever);
    if (phase_ == Phase::kUnderWay && (!block_ || step_ == steps_)) {
      if (!block_ && !steps_) skipped_ = pass_->context().skipped(SIZE_MAX);
      clock_.Tick();
      CheckRerun();
      EndPass();
    }
    if (phase_ == Phase::kEnded) return std::nullopt;
    // Before the position moves, since these can run out of memory.
    constexpr int64_t kRerunCheckStep = 15;
    if (step_ == kRerunCheckStep) CheckRerun();
    if (row_ == 0) MarkQueuesDelivered();
    const internal::Fault* fault = block_->NextFault(row_);
    if (reads_queue_ && !is_preview_)
      pass_->context().undelivered().MarkDelivered(block_->addresses[row_]);
    if (fault != nullptr && fault->row == row_) {
      std::rethrow_exception(fault->error);
    }
    Element element = block_->ToElement(row_);
    position_ = block_->After(row_);
    clock_.Took(row_);
    ++stats_.elements;
    ++step_;
    if (++row_ == block_->rows() || synchronizer_) block_ = nullptr;
    return element;
  }

  // Without the lock, since a callback may use the Loader.
  void EmitWarnings() {
    if (inherited()) return;
    for (const std::string& text : resources_.warnings.Take()) {
      const std::string warning = Escaped(text, KeepControls::kLineFeeds);
      if (on_warning_) {
        on_warning_(warning);
      } else {
        fmt::print(stderr, "infeed: warning: {}\n", warning);
      }
    }
  }

  int64_t epoch() const {
    const Lock lock = Acquire();
    return epoch_;
  }

  void SetEpoch(int64_t epoch) {
    if (epoch < 0 || epoch > INT64_MAX / 2) {
      internal::FailArgument("There is no epoch {}.", epoch);
    }
    const Lock lock = Acquire();
    if (steps_ && phase_ == Phase::kUnderWay && epoch == epoch_ + 1) EndPass();
    if (phase_ == Phase::kUnderWay || epoch != epoch_) {
      MoveTo({.epoch = epoch, .round = epoch});
    }
    phase_ = Phase::kAboutToStart;
    may_rerun_ = true;
  }

  std::optional<int64_t> Length() const {
    if (steps_) return steps_;
    const std::optional<int64_t> length =
        synchronizer_ ? synchronizer_->Length() : op_->Length();
    return length == internal::Op::kEndless ? std::nullopt : length;
  }

  bool StepsMayDiffer() const {
    if (steps_ || synchronizer_ || codec_.shard().world == 1) return false;
    const auto lengths = internal::LengthsOfRanks(*op_);
    return !lengths || lengths->min != lengths->max;
  }

  std::vector<std::string> GatherStates() const {
    if (codec_.shard().world == 1) return {SaveState()};
    if (!all_reduce_)
      internal::FailArgument("Gathering the states needs all_reduce.");
    return internal::GatherTexts(SaveState(), codec_.shard(), all_reduce_);
  }

  std::string SaveState() const {
    const Lock lock = Acquire();
    return codec_.Encode({epoch_, round_, step_, position_.Save()});
  }

  void RestoreState(std::string_view text) { Restore({codec_.Decode(text)}); }

  void RestoreStates(const std::vector<std::string>& texts) {
    Restore(codec_.DecodeAll(texts));
  }

  // From the states of all ranks, or from this rank's own.
  void Restore(const std::vector<internal::LoaderState>& states) {
    const internal::ShardSpec shard = codec_.shard();
    internal::LoaderState state =
        states[0].shard.world == shard.world
            ? states[states.size() > 1 ? shard.rank : 0]
            : internal::AssignStreams(*op_, steps_.has_value(), states, shard);
    if (!steps_) state.epoch = state.round;  // Some ranks may have been ahead.
    const Lock lock = Acquire();
    {
      internal::Context trial(resources_);
      const internal::Input refuses_damage_now(
          *root_, {trial, state.position, OpeningOf(state.round)});
    }
    MoveTo(std::move(state));
    mixed_.clear();
    phase_ = Phase::kAboutToStart;
    may_rerun_ = true;
  }

  std::vector<Skipped> skipped() const {
    const Lock lock = Acquire();
    std::vector<Skipped> all = skipped_;
    if (!pass_) return all;
    // After a fault, nothing is read-ahead any more.
    const bool faulted = block_ && block_->good_rows() == row_;
    for (Skipped& one : pass_->context().skipped(
             faulted ? SIZE_MAX : position_.Save().SkipsPassed())) {
      all.push_back(std::move(one));
    }
    return all;
  }

  LoaderStats stats() const {
    const Lock lock = Acquire();
    LoaderStats stats = stats_;
    stats.records_read = resources_.counters.records_read;
    stats.records_dropped = resources_.counters.records_dropped;
    stats.bytes_read = resources_.counters.bytes_read;
    stats.files_completed = resources_.counters.files_completed;
    stats.ranks_wait_seconds = internal::ToSeconds(ranks_wait_.get());
    stats.threads = resources_.executor->concurrency();
    resources_.profile->Report(stats);
    internal::ReportMixes(*op_, Mixed(), stats);
    return stats;
  }

  void CountWait(Clock::time_point start, Clock::time_point end) {
    const Lock lock = Acquire();
    if (phase_ == Phase::kUnderWay) clock_.Waited(NanosOf(start), NanosOf(end));
  }

  // Empty unless it traces.
  std::optional<internal::Trace> trace() const {
    const Lock lock = Acquire();
    const internal::TraceLog* log = resources_.profile->trace();
    return log != nullptr ? std::optional(log->Copy()) : std::nullopt;
  }

 private:
  enum class Phase : uint8_t { kAboutToStart, kUnderWay, kEnded };

  Lock Acquire() const {
    if (inherited()) {
      internal::Fail(Code::kFailedPrecondition,
                     "This Loader was made before a fork(), and its threads "
                     "stayed with the parent. Make a new one.");
    }
    return Lock(mutex_);
  }

  internal::PassOptions OpeningOf(int64_t round) const {
    return {.order = {.epoch = round,
                      .passes = steps_ ? internal::Op::kEndless : 1},
            .sharding = {.world = sharding_.world}};
  }

  // What the mixes have given, up to the last element handed out.
  std::vector<internal::MixTally> Mixed() const {
    std::vector<internal::MixTally> sums = mixed_;
    if (mixes_) internal::AddTallies(position_.Save().Tallies(), sums);
    return sums;
  }

  // What lies before the position is not to go back into its queue.
  void MarkQueuesDelivered() {
    if (reads_queue_ && pass_ && !is_preview_)
      pass_->context().undelivered().MarkDelivered(position_.Save());
  }

  void CheckRerun() {
    if (std::exchange(may_rerun_, true) || reads_queue_) return;
    internal::WarnOfRerun(*op_, codec_.shard(), codec_.pipeline(),
                          resources_.warnings);
  }

  void MoveTo(internal::LoaderState state) {
    // First, since they alone can fail.
    MarkQueuesDelivered();
    std::vector<internal::MixTally> mixed = Mixed();
    position_ = state.position.blank()
                    ? internal::Position()
                    : internal::Position::Of(std::move(state.position));
    mixed_ = std::move(mixed);
    if (pass_) pass_->Stop();  // Other threads may be waiting on it.
    pass_ = nullptr;
    even_pass_ = nullptr;
    block_ = nullptr;
    epoch_ = state.epoch;
    round_ = state.round;
    step_ = state.step;
  }

  void EndPass() {
    if (steps_) {
      ++epoch_;
      step_ = 0;
    } else {
      MoveTo({.epoch = epoch_ + 1, .round = epoch_ + 1});
    }
    phase_ = Phase::kEnded;
  }

  // Whether Next() has its answer: a block, or the end.
  bool Prepare() {
    if (phase_ == Phase::kAboutToStart) {
      phase_ = Phase::kUnderWay;
      clock_.StartPass(!pass_);
      if (!pass_) skipped_.clear();
    }
    while (!block_ && phase_ == Phase::kUnderWay && step_ != steps_) {
      if (!pass_) {
        auto pass = std::make_shared<Pass>(*root_, resources_, position_.Save(),
                                           OpeningOf(round_));
        if (synchronizer_) {
          even_pass_ = std::make_shared<internal::EvenPass>(*synchronizer_,
                                                            pass, position_);
        }
        pass_ = std::move(pass);
      }
      row_ = 0;
      std::optional<internal::BlockPtr> block =
          even_pass_ ? even_pass_->TryTake(row_) : pass_->TryTake();
      if (!block) return false;
      block_ = *std::move(block);
      if (block_) break;
      // Whatever was taken from a queue and not handed out was dropped.
      if (reads_queue_ && !is_preview_ && !synchronizer_ &&
          op_->FindInLineage([](const internal::OpTraits& op) {
            return op.passes.ends_early;
          }) == nullptr)
        pass_->context().undelivered().MarkAllDelivered();
      if (steps_) {
        StartNextRound();
      } else if (is_preview_ && position_.cursor) {
        MoveTo({.epoch = epoch_ + 1, .round = epoch_ + 1});
      } else {
        break;
      }
    }
    return true;
  }

  void StartNextRound() {
    empty_rounds_ = position_.cursor ? 0 : empty_rounds_ + 1;
    if (empty_rounds_ >= internal::kMaxEmptyPasses) {
      throw op_->info().Annotate(
          Error(Code::kFailedPrecondition,
                fmt::format("No element comes from {}, so the Loader's steps "
                            "cannot be filled.",
                            op_->DataName())));
    }
    skipped_ = pass_->context().skipped(SIZE_MAX);
    MoveTo({.epoch = epoch_, .round = round_ + 1, .step = step_});
  }

  bool Await(Lock& lock, std::chrono::nanoseconds timeout) {
    if (Prepare()) return true;
    if (timeout.count() <= 0 && !synchronizer_) return false;
    const Clock::time_point start = Clock::now();
    const Clock::time_point deadline =
        start + std::min<std::chrono::nanoseconds>(timeout, kForever);
    bool in_time = true;
    while (in_time && !Prepare()) {
      if (const std::shared_ptr<internal::EvenPass> even = even_pass_) {
        in_time = even->Advance(lock, epoch_, deadline);
        continue;
      }
      const std::shared_ptr<Pass> pass = pass_;
      lock.unlock();
      in_time = pass->WaitUntil(deadline);
      lock.lock();
    }
    clock_.Waited(NanosOf(start));
    return in_time;
  }

  const uint32_t generation_ = internal::ForkGeneration();
  const internal::OpPtr op_;
  const internal::OpPtr root_ = internal::WithStreams(op_);
  const Sharding sharding_;
  const Device device_;
  const bool reads_queue_ = op_->FindQueue() != nullptr;
  const bool mixes_ = internal::HasMix(*op_);
  const std::optional<int64_t> steps_;
  const std::function<void(const std::string&)> on_warning_;
  const internal::StateCodec codec_;
  internal::LoaderResources resources_;
  const AllReduce all_reduce_;

  mutable std::mutex mutex_;
  Phase phase_ = Phase::kAboutToStart;
  int64_t epoch_ = 0;  // These three are as in LoaderState.
  int64_t round_ = 0;
  int64_t step_ = 0;
  internal::Position position_;  // After the last element handed out.
  std::optional<internal::StepSynchronizer> synchronizer_;
  std::shared_ptr<Pass> pass_;
  std::shared_ptr<internal::EvenPass> even_pass_;  // Around `pass_`.
  internal::BlockPtr block_;
  size_t row_ = 0;
  int64_t empty_rounds_ = 0;               // In a row.
  std::vector<Skipped> skipped_;           // By the Pass that ended last.
  std::vector<internal::MixTally> mixed_;  // In the Passes that have ended.
  bool is_preview_ = false;
  // False only in the first pass, unless the user chose its epoch.
  bool may_rerun_ = false;
  LoaderStats stats_;
  internal::LoopClock clock_{stats_, resources_.profile->trace()};
  internal::Counter ranks_wait_;
};

// The threads of an inherited Loader do not exist, and cannot be joined.
void Loader::Deleter::operator()(Impl* impl) const {
  if (!impl->inherited()) delete impl;
}

Loader::Loader(const Dataset& dataset, const LoaderOptions& options)
    : impl_(new Impl(internal::OpOf(dataset), options)) {}

void Loader::StartPass() { impl_->StartPass(); }
std::optional<Element> Loader::Next() {
  impl_->EmitWarnings();
  std::optional<Element> element = impl_->Next();
  if (!element) impl_->EmitWarnings();
  return element;
}

Loader Loader::Preview() const { return Loader(impl_->NewPreview()); }
std::optional<Element> Loader::Peek() const { return Preview().Next(); }
const Sharding& Loader::sharding() const { return impl_->sharding(); }

bool Loader::WaitFor(std::chrono::nanoseconds timeout) {
  return impl_->WaitFor(timeout);
}

Loader::Iterator Loader::begin() {
  StartPass();
  return Iterator(*this);
}

int64_t Loader::epoch() const { return impl_->epoch(); }
void Loader::SetEpoch(int64_t epoch) { impl_->SetEpoch(epoch); }
std::optional<int64_t> Loader::Length() const { return impl_->Length(); }
bool Loader::StepsMayDiffer() const { return impl_->StepsMayDiffer(); }
std::vector<std::string> Loader::GatherStates() const {
  return impl_->GatherStates();
}
std::string Loader::SaveState() const { return impl_->SaveState(); }
void Loader::RestoreState(std::string_view state) {
  impl_->RestoreState(state);
}
void Loader::RestoreStates(const std::vector<std::string>& states) {
  impl_->RestoreStates(states);
}
std::vector<Skipped> Loader::skipped() const { return impl_->skipped(); }
LoaderStats Loader::stats() const { return impl_->stats(); }
void Loader::CountWait(Clock::time_point start, Clock::time_point end) {
  impl_->CountWait(start, end);
}

std::string Loader::TraceJson() const {
  const std::optional<internal::Trace> trace = impl_->trace();
  if (!trace) {
    internal::Fail(
        Code::kFailedPrecondition,
        "This Loader keeps no trace. Make it with the option `trace` set.");
  }
  return internal::TraceJson(stats(), *trace);
}

std::string Loader::ReportHtml() const {
  return internal::ReportHtml(stats(), impl_->trace());
}

}  // namespace pipeline
