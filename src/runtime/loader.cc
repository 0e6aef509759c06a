#include "pipeline/loader.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "src/core/fail.h"
#include "src/core/process.h"
#include "src/runtime/pass.h"
#include "src/runtime/state.h"

namespace pipeline {
namespace {

using Clock = std::chrono::steady_clock;
using internal::Pass;

constexpr std::chrono::hours kForever(24 * 365 * 100);

std::shared_ptr<Executor> ChooseExecutor(const LoaderOptions& options) {
  if (options.memory && *options.memory <= 0) {
    internal::FailArgument(
        "memory is {}, but must be a number of bytes above 0.",
        *options.memory);
  }
  if (options.executor) return options.executor;
  return TbbExecutor(options.threads.value_or(DefaultThreads()));
}

}  // namespace

class Loader::Impl {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Impl(const Dataset& dataset, const LoaderOptions& options)
      : op_(dataset.op()),
        codec_(*op_),
        facilities_(ChooseExecutor(options), options.memory) {}

  bool inherited() const { return generation_ != internal::ForkGeneration(); }

  void StartPass() {
    const Lock lock = Enter();
    if (pass_) MoveTo(epoch_ + 1, {});
    ended_ = false;
    Prepare();
  }

  bool WaitFor(std::chrono::nanoseconds timeout) {
    Lock lock = Enter();
    return Await(lock, timeout);
  }

  std::optional<Element> Next() {
    Lock lock = Enter();
    Await(lock, kForever);
    if (!block_) {
      if (pass_) MoveTo(epoch_ + 1, {});
      ended_ = true;
      return std::nullopt;
    }
    const internal::Fault* fault = block_->NextFault(row_);
    if (fault != nullptr && fault->row == row_) {
      std::rethrow_exception(fault->error);
    }
    Tuple tensors;
    tensors.reserve(block_->columns.size());
    for (size_t i = 0; i < block_->columns.size(); ++i) {
      tensors.push_back(
          block_->columns[i].ToTensor((*block_->schema)[i], row_));
    }
    Element element(block_->schema, std::move(tensors));
    position_ = block_->After(row_);
    ++stats_.elements;
    if (++row_ == block_->rows()) block_ = nullptr;
    return element;
  }

  int64_t epoch() const {
    const Lock lock = Enter();
    return epoch_;
  }

  void SetEpoch(int64_t epoch) {
    if (epoch < 0 || epoch > INT64_MAX / 2) {
      internal::FailArgument("There is no epoch {}.", epoch);
    }
    const Lock lock = Enter();
    if (pass_ || epoch != epoch_) MoveTo(epoch, {});
    ended_ = false;
  }

  std::string SaveState() const {
    const Lock lock = Enter();
    return codec_.Encode({epoch_, position_.Save()});
  }

  void RestoreState(std::string_view text) {
    internal::LoaderState state = codec_.Decode(text);
    const Lock lock = Enter();
    internal::Context trial(facilities_, state.epoch);
    op_->Open({trial, state.position});  // Refuses damage now, not later.
    MoveTo(state.epoch, internal::Position::Of(std::move(state.position)));
    ended_ = false;
  }

  LoaderStats stats() const {
    const Lock lock = Enter();
    LoaderStats stats = stats_;
    stats.records_read = facilities_.counters.records_read;
    stats.records_dropped = facilities_.counters.records_dropped;
    stats.bytes_read = facilities_.counters.bytes_read;
    stats.files_completed = facilities_.counters.files_completed;
    return stats;
  }

 private:
  Lock Enter() const {
    if (inherited()) {
      internal::Fail(Code::kFailedPrecondition,
                     "This Loader was made before a fork(), and its threads "
                     "stayed with the parent. Make a new one.");
    }
    return Lock(mutex_);
  }

  void MoveTo(int64_t epoch, internal::Position position) {
    if (pass_) pass_->Stop();  // Other threads may be waiting on it.
    pass_ = nullptr;
    block_ = nullptr;
    epoch_ = epoch;
    position_ = std::move(position);
  }

  // Whether Next() has its answer: a block, or the end.
  bool Prepare() {
    if (block_ || ended_) return true;
    if (!pass_) {
      pass_ =
          std::make_shared<Pass>(*op_, facilities_, epoch_, position_.Save());
    }
    std::optional<internal::BlockPtr> block = pass_->TryTake();
    if (!block) return false;
    block_ = *std::move(block);
    row_ = 0;
    return true;
  }

  bool Await(Lock& lock, std::chrono::nanoseconds timeout) {
    if (Prepare()) return true;
    if (timeout.count() <= 0) return false;
    const Clock::time_point start = Clock::now();
    const Clock::time_point deadline =
        start + std::min<std::chrono::nanoseconds>(timeout, kForever);
    bool in_time = true;
    while (in_time && !Prepare()) {
      const std::shared_ptr<Pass> pass = pass_;
      lock.unlock();
      in_time = pass->WaitUntil(deadline);
      lock.lock();
    }
    stats_.wait_seconds +=
        std::chrono::duration<double>(Clock::now() - start).count();
    return in_time;
  }

  const uint32_t generation_ = internal::ForkGeneration();
  const internal::OpPtr op_;
  const internal::StateCodec codec_;
  internal::Facilities facilities_;

  mutable std::mutex mutex_;
  int64_t epoch_ = 0;
  internal::Position position_;  // After the last element handed out.
  std::shared_ptr<Pass> pass_;
  bool ended_ = false;  // Next() has said so, and no pass has started since.
  internal::BlockPtr block_;
  size_t row_ = 0;
  LoaderStats stats_;
};

// The threads of an inherited Loader do not exist, and cannot be joined.
void Loader::Deleter::operator()(Impl* impl) const {
  if (!impl->inherited()) delete impl;
}

Loader::Loader(const Dataset& dataset, const LoaderOptions& options)
    : impl_(new Impl(dataset, options)) {}

void Loader::StartPass() { impl_->StartPass(); }
std::optional<Element> Loader::Next() { return impl_->Next(); }

bool Loader::WaitFor(std::chrono::nanoseconds timeout) {
  return impl_->WaitFor(timeout);
}

Loader::Iterator Loader::begin() {
  StartPass();
  return Iterator(*this);
}

int64_t Loader::epoch() const { return impl_->epoch(); }
void Loader::SetEpoch(int64_t epoch) { impl_->SetEpoch(epoch); }
std::string Loader::SaveState() const { return impl_->SaveState(); }
void Loader::RestoreState(std::string_view state) {
  impl_->RestoreState(state);
}
LoaderStats Loader::stats() const { return impl_->stats(); }

Tensor& Element::operator[](std::string_view name) {
  return tensors_[internal::FieldIndex(*fields_, name)];
}

const Tensor& Element::operator[](std::string_view name) const {
  return tensors_[internal::FieldIndex(*fields_, name)];
}

}  // namespace pipeline
