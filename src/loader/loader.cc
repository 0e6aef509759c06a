// Stepping through the data.

#include "pipeline/loader.h"

#include <algorithm>
#include <utility>

#include "pipeline/printable.h"
#include "src/base/fail.h"
#include "src/base/forever.h"
#include "src/loader/delivery.h"
#include "src/loader/loader_impl.h"
#include "src/loader/sharding_report.h"
#include "src/workers/plan.h"

namespace pipeline {
namespace internal {
namespace {

std::shared_ptr<Executor> ChooseExecutor(const LoaderOptions& options) {
  if (options.memory && *options.memory <= 0) {
    FailArgument("memory is {}, but must be a number of bytes above 0.",
                 *options.memory);
  }
  if (options.steps) CheckPositive("steps", *options.steps);
  if (options.executor) return options.executor;
  return TbbExecutor(options.threads.value_or(DefaultThreads()));
}

LoaderResources ResourcesFor(const Op& op, const LoaderOptions& options) {
  const std::shared_ptr<Executor> executor = ChooseExecutor(options);
  return {executor,
          Budget(options.memory, Budget::DefaultFor(executor->concurrency())),
          MakeProfile(op, options.trace), TargetFor(options.device, op)};
}

}  // namespace

LoaderImpl::LoaderImpl(OpPtr last, const LoaderOptions& options)
    : op(std::move(last)),
      sharding(ShardingOf(*op)),
      device(options.device),
      steps(options.steps),
      on_warning(options.on_warning),
      codec(*op, steps),
      resources(ResourcesFor(*op, options)),
      all_reduce(options.all_reduce) {
  if (options.even)
    synchronizer.emplace(*op, options, codec.pipeline(), resources, stats);
}

LoaderImpl::~LoaderImpl() {
  try {
    MarkQueuesDelivered();
  } catch (const std::exception&) {
    return;  // At worst, a queue gets back records already delivered.
  }
}

LoaderImpl::Lock LoaderImpl::Acquire() const {
  if (inherited()) {
    Fail(Code::kFailedPrecondition,
         "This Loader was made before a fork(), and its threads "
         "stayed with the parent. Make a new one.");
  }
  return Lock(mutex);
}

std::optional<Element> LoaderImpl::Next() {
  Lock lock = Acquire();
  Await(lock, kForever);
  if (phase == Phase::kUnderWay && (!block || step == steps)) {
    if (!block && !steps) skipped = pass->context().skipped(SIZE_MAX);
    clock.Tick();
    CheckRerun();
    EndPass();
  }
  if (phase == Phase::kEnded) return std::nullopt;
  // These can run out of memory, so they come before the position moves. A loop
  // that ends before kRerunCheckStep is only a look at the data.
  constexpr int64_t kRerunCheckStep = 15;
  if (step == kRerunCheckStep) CheckRerun();
  if (row == 0) MarkQueuesDelivered();

  if (reads_queue && !is_preview)
    pass->context().undelivered().MarkDelivered(block->addresses[row]);
  if (const Fault* fault = block->FaultAt(row))
    std::rethrow_exception(fault->error);
  Element element = block->ToElement(row, &pass->context().pool());
  position = block->After(row);
  clock.Took(row);
  ++stats.elements;
  ++step;
  if (++row == block->rows() || synchronizer) block = nullptr;
  return element;
}

// Without the lock, since the callback may use the Loader.
void LoaderImpl::EmitWarnings() {
  if (inherited()) return;
  for (const std::string& text : resources.warnings.Take()) {
    const std::string warning = Escaped(text, KeepControls::kLineFeeds);
    if (on_warning) {
      on_warning(warning);
    } else {
      fmt::print(stderr, "infeed: warning: {}\n", warning);
    }
  }
}

PassOptions LoaderImpl::OptionsFor(int64_t pass_round) const {
  return {.order = {.epoch = pass_round, .passes = steps ? Op::kEndless : 1},
          .sharding = {.world = sharding.world},
          .resume = {.history = history}};
}

bool LoaderImpl::Prepare() {
  if (phase == Phase::kAboutToStart) {
    phase = Phase::kUnderWay;
    clock.StartPass(!pass);
    if (!pass) skipped.clear();
  }
  while (!block && phase == Phase::kUnderWay && step != steps) {
    if (!pass) {
      auto opened = std::make_shared<Pass>(*root, resources, position.Save(),
                                           OptionsFor(round));
      if (synchronizer) {
        even_pass = std::make_shared<EvenPass>(*synchronizer, opened, position);
      }
      pass = std::move(opened);
    }
    row = 0;
    std::optional<BlockPtr> taken =
        even_pass ? even_pass->TryTake(row) : pass->TryTake();
    if (!taken) return false;
    block = *std::move(taken);
    if (block) break;
    // Whatever was taken from a queue and not handed out was dropped.
    if (reads_queue && !is_preview && !synchronizer &&
        op->FindInLineage([](const OpTraits& each) {
          return each.passes.ends_early;
        }) == nullptr)
      pass->context().undelivered().MarkAllDelivered();
    if (steps) {
      StartNextRound();
    } else if (is_preview && position.cursor) {
      MoveTo({.epoch = epoch + 1, .round = epoch + 1});
    } else {
      break;
    }
  }
  return true;
}

bool LoaderImpl::Await(Lock& lock, std::chrono::nanoseconds timeout) {
  if (Prepare()) return true;
  if (timeout.count() <= 0 && !synchronizer) return false;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline =
      start + std::min<std::chrono::nanoseconds>(timeout, kForever);
  bool in_time = true;
  while (in_time && !Prepare()) {
    if (const std::shared_ptr<EvenPass> even = even_pass) {
      in_time = even->Advance(lock, epoch, deadline);
      continue;
    }
    const std::shared_ptr<Pass> awaited = pass;
    lock.unlock();
    in_time = awaited->WaitUntil(deadline);
    lock.lock();
  }
  clock.Waited(NanosOf(start));
  return in_time;
}

void LoaderImpl::EndPass() {
  if (steps) {
    ++epoch;
    step = 0;
  } else {
    MoveTo({.epoch = epoch + 1, .round = epoch + 1});
  }
  phase = Phase::kEnded;
}

void LoaderImpl::StartNextRound() {
  empty_rounds = position.cursor ? 0 : empty_rounds + 1;
  if (empty_rounds >= kMaxEmptyPasses) {
    throw op->info().Annotate(
        Error(Code::kFailedPrecondition,
              fmt::format("No element comes from {}, so the Loader's steps "
                          "cannot be filled.",
                          op->DataName())));
  }
  skipped = pass->context().skipped(SIZE_MAX);
  MoveTo({.epoch = epoch, .round = round + 1, .step = step});
}

void LoaderImpl::MarkQueuesDelivered() {
  if (reads_queue && pass && !is_preview)
    pass->context().undelivered().MarkDelivered(position.Save());
}

void UseWorkers(Loader& loader, std::map<int, std::shared_ptr<Workers>> workers,
                UnpackError unpack_error) {
  LoaderImpl& impl = *Access::Impl(loader);
  const LoaderImpl::Lock lock = impl.Acquire();
  LoaderResources& resources = impl.resources;
  for (const auto& [processes, pool] : workers) {
    const size_t wanted = pool->limits().default_memory;
    if (resources.budget.explicit_limit() || wanted <= resources.budget.limit())
      continue;
    resources.budget = Budget(std::nullopt, wanted);
    resources.pool = std::make_shared<BufferPool>(wanted);
  }
  resources.placement =
      PlaceOnWorkers(*impl.op, std::move(workers), std::move(unpack_error),
                     *resources.profile);
}

}  // namespace internal

// The threads of an inherited Loader do not exist, and cannot be joined.
void Loader::Deleter::operator()(Impl* impl) const {
  if (!impl->inherited()) delete impl;
}

Loader::Loader(const Dataset& dataset, const LoaderOptions& options)
    : impl_(new Impl(internal::OpOf(dataset), options)) {}

void Loader::StartPass() {
  const Impl::Lock lock = impl_->Acquire();
  if (impl_->phase == Impl::Phase::kUnderWay) impl_->EndPass();
  impl_->phase = Impl::Phase::kAboutToStart;
  impl_->Prepare();
}

Loader::Iterator Loader::begin() {
  StartPass();
  return Iterator(*this);
}

std::optional<Element> Loader::Next() {
  impl_->EmitWarnings();
  std::optional<Element> element = impl_->Next();
  if (!element) impl_->EmitWarnings();
  return element;
}

bool Loader::WaitFor(std::chrono::nanoseconds timeout) {
  Impl::Lock lock = impl_->Acquire();
  return impl_->Await(lock, timeout);
}

const Sharding& Loader::sharding() const { return impl_->sharding; }

}  // namespace pipeline
