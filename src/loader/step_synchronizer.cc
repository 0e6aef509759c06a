#include "src/loader/step_synchronizer.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/wording.h"
#include "src/loader/sharding_report.h"

namespace pipeline::internal {
namespace {

using EvenClock = std::chrono::steady_clock;

// A rank holds at most this many blocks, or a quarter of the Loader's memory.
constexpr size_t kMaxHeld = 64;
constexpr size_t kMinHeld = 2;
// It waits until it holds enough steps to be worth an all-reduce, but not for
// long, since its source may itself be waiting for the trainer.
constexpr int64_t kStepsPerAllReduce = 16;
constexpr std::chrono::milliseconds kMaxFirstWait(20);
constexpr std::chrono::milliseconds kMaxLaterWait(500);

void CheckCanPad(const Op& op) {
  if (!op.traits().regroups() && !op.inputs().empty()) {
    for (const OpPtr& input : op.inputs()) CheckCanPad(*input);
  } else if (op.traits().rows != RowMapping::kBatches ||
             op.roles().NameOf(FieldRole::kRowMask).empty()) {
    FailArgument(
        "even='pad' sends batches that have no valid row, so the last batching "
        "stage needs the option valid, which names the field that marks them.");
  } else if (!op.input().schema() && op.FindQueue() != nullptr) {
    FailArgument(
        "even='pad' cannot look into a queue to learn what its batches hold. "
        "Declare the fields of the last function before the batching stage.");
  }
}

void CheckGivesEachOnce(const Op& last) {
  if (const Op* mix = last.FindInLineage(
          [](const OpTraits& op) { return op.passes.restarts_inputs; })) {
    throw mix->info().Annotate(Error(
        Code::kInvalidArgument,
        "even='pad' is for seeing each record once, but this mix repeats its "
        "smaller inputs to keep its weights. Give it until='all'."));
  }
}

// The number of real records in a batch, or 1 if the element is no batch.
int64_t RowsOfElement(const Op& last, const Block& block, size_t row) {
  const Op* op = &last;
  while (!op->traits().regroups() && !op->inputs().empty()) op = &op->input();
  if (op->traits().rows != RowMapping::kBatches) return 1;
  const Element element = block.ToElement(row);
  const auto find = [&](const std::string& name) {
    return std::ranges::find(*block.schema, name, &Field::name);
  };
  if (const auto field = find(last.roles().NameOf(FieldRole::kRowMask));
      field != block.schema->end() && field->dtype == DType::kBool) {
    const Tensor marks = element[field->name].ToHost();
    const std::span<const bool> flags = marks.flat<bool>();
    return std::ranges::count(flags, true);
  }
  for (const Field& field : *block.schema) {
    const bool has_no_rows =
        find(field.name + std::string(kShapesSuffix)) != block.schema->end() ||
        last.roles().Of(field.name).kind == FieldRole::kCumulativeLengths;
    if (!has_no_rows && !field.shape.empty()) return element[field.name].dim(0);
  }
  return 1;
}

// On a GPU, a batch is larger than what was sent there.
size_t BytesOfHeld(const Block& block) {
  size_t on_device = 0;
  for (size_t i = 0; i < block.columns.size(); ++i) {
    if (block.columns[i].kind() != Column::Kind::kTensors) continue;
    for (size_t row = 0; row < block.good_rows(); ++row)
      on_device += block.view(i).handle<Tensor>(row).byte_size();
  }
  return std::max(block.bytes(), on_device);
}

BlockPtr TombstoneOf(const std::exception_ptr& error) {
  return std::make_shared<const Block>(Tombstone(error));
}

}  // namespace

StepSynchronizer::StepSynchronizer(const Op& op, const LoaderOptions& options,
                                   std::vector<std::string> pipeline,
                                   LoaderResources& resources,
                                   LoaderStats& stats)
    : op_(&op),
      even_(options.even.value_or(Even::kStop)),
      all_reduce_(options.all_reduce),
      agreement_(even_, ShardingOf(op), std::move(pipeline)),
      resources_(&resources),
      stats_(&stats) {
  if (even_ == Even::kPad) {
    CheckGivesEachOnce(op);
    CheckCanPad(op);
  }
  if (const int64_t world = op.shard().world; world > 1 && !all_reduce_) {
    FailArgument("even needs all_reduce, through which the {} ranks agree.",
                 world);
  }
  counts_early_ = even_ == Even::kStop && !options.steps &&
                  Length().value_or(Op::kEndless) != Op::kEndless;
}

std::optional<int64_t> StepSynchronizer::Length() const {
  // Without a shard, what the other ranks read is unknown.
  if (op_->shard().world == 1 && all_reduce_) return std::nullopt;
  const std::optional<RankLengths> lengths = LengthsOfRanks(*op_);
  if (!lengths) return std::nullopt;
  return even_ == Even::kStop ? lengths->min : lengths->max;
}

bool EvenPass::full() const {
  return held_.size() >= kMaxHeld ||
         (held_.size() >= kMinHeld &&
          bytes_ >= synchronizer_->resources_->budget.limit() / 4);
}

// The first kMinHeld blocks are not charged, or large batches would leave the
// stages no room to work in parallel.
void EvenPass::Charge() { charge_.Set(held_.size() > kMinHeld ? bytes_ : 0); }

void EvenPass::Hold() {
  while (status_ == DataStatus::kMore && (!full() || pass_->exhausted())) {
    std::optional<BlockPtr> taken = pass_->TryTake();
    if (!taken) return;
    BlockPtr block = *std::move(taken);
    if (!block) {
      status_ = DataStatus::kEnd;
      return;
    }
    if (!block->faults.empty()) {
      status_ = DataStatus::kFault;
      fault_ = block->faults[0].error;
    }
    if (block->good_rows() == 0) continue;
    try {
      held_.push_back(block);
    } catch (const std::bad_alloc&) {
      status_ = DataStatus::kFault;  // The block is lost.
      fault_ = std::current_exception();
      return;
    }
    ready_ += static_cast<int64_t>(block->good_rows());
    bytes_ += BytesOfHeld(*block);
    Charge();
  }
}

BlockPtr EvenPass::Release(size_t& row) {
  BlockPtr block = held_.front();
  row = row_;
  --ready_;
  if (++row_ == block->good_rows()) {
    row_ = 0;
    bytes_ -= BytesOfHeld(*block);
    held_.pop_front();
    Charge();
  }
  return block;
}

std::optional<BlockPtr> EvenPass::TryTake(size_t& row) {
  Hold();
  row = 0;
  if (decision_.steps > 0) {
    std::optional<BlockPtr> block;
    if (synchronizer_->counts_early_ && decision_.steps == 1 &&
        decision_.then == DataStatus::kEnd) {
      if (!last_) last_ = Release(last_row_);
      if (!CountLeft()) return std::nullopt;
      row = last_row_;
      block = std::exchange(last_, nullptr);
    } else if (ready_ > 0) {
      position_ = block.emplace(Release(row))->After(row);
    } else {
      block = TryPaddingBatch();
    }
    if (block) {
      --decision_.steps;
      ++step_;
    }
    return block;
  }
  if (decision_.then == DataStatus::kFault) {
    return TombstoneOf(fault_ && ready_ == 0 ? fault_ : decision_.error);
  }
  if (decision_.then == DataStatus::kEnd && CountLeft()) return BlockPtr();
  return std::nullopt;
}

// A padding batch gets a Pass of its own, which takes it through the stages
// after batching. That is always epoch 0, so the batch does not depend on where
// a run was resumed.
std::optional<BlockPtr> EvenPass::TryPaddingBatch() {
  if (!padding_pass_) {
    padding_pass_ = std::make_shared<Pass>(
        *synchronizer_->op_, *synchronizer_->resources_, StageState(),
        PassOptions{.sharding = {.world = synchronizer_->op_->shard().world},
                    .downstream = {.padding_only = &synchronizer_->samples_}});
  }
  const std::optional<BlockPtr> taken = padding_pass_->TryTake();
  if (!taken) return std::nullopt;
  padding_pass_ = nullptr;
  if (!*taken) {
    return TombstoneOf(std::make_exception_ptr(
        Error(Code::kFailedPrecondition,
              "A stage after the batching stage dropped a batch that has no "
              "valid row, but even='pad' needs it.")));
  }
  auto block = std::make_shared<Block>(**taken);
  block->cursor = CursorAt(position_);
  if (block->good_rows() > 0) ++synchronizer_->stats_->padding_batches;
  return block;
}

bool EvenPass::CountLeft() {
  const Op& op = *synchronizer_->op_;
  for (size_t row = 0; ready_ > 0;) {
    const BlockPtr block = Release(row);
    const int64_t records = RowsOfElement(op, *block, row);
    ++synchronizer_->stats_->elements_left;
    synchronizer_->stats_->records_left += records;
    synchronizer_->resources_->counters.records_dropped += records;
    pass_->context().undelivered().MarkDelivered(block->addresses[row]);
  }
  if (fault_) {
    try {
      std::rethrow_exception(fault_);
    } catch (const std::exception& error) {
      synchronizer_->resources_->warnings.Add(
          "even", fmt::format("This rank's pipeline failed after the step on "
                              "which all ranks stopped, so records_left is too "
                              "low. {}",
                              error.what()));
    }
  }
  // What is not taken from a queue stays there.
  return status_ != DataStatus::kMore || op.FindQueue() != nullptr ||
         op.Length() == Op::kEndless;
}

bool EvenPass::Advance(std::unique_lock<std::mutex>& lock, int64_t epoch,
                       EvenClock::time_point deadline) {
  if (synchronizer_->reducing_) {
    return synchronizer_->reduced_.wait_until(
        lock, deadline, [this] { return !synchronizer_->reducing_; });
  }
  EvenClock::time_point until = deadline;
  if (decision_.steps == 0 && decision_.then == DataStatus::kMore) {
    const EvenClock::time_point now = EvenClock::now();
    if (!steps_ran_out_at_) steps_ran_out_at_ = now;
    const EvenClock::time_point due =
        *steps_ran_out_at_ + (step_ == 0 ? kMaxFirstWait : kMaxLaterWait);
    // To count early, the last step must be recognised when it is agreed on. So
    // a row is offered only once something is known to follow it.
    const bool unsure = synchronizer_->counts_early_ &&
                        status_ == DataStatus::kMore && !pass_->has_block();
    const int64_t offer = ready_ - (unsure ? 1 : 0);
    if (status_ != DataStatus::kMore || (full() && !unsure) ||
        offer >= kStepsPerAllReduce || (offer > 0 && now >= due)) {
      Agree(lock, {epoch, step_, offer, status_});
      return true;
    }
    if (offer > 0) until = std::min(until, due);
  }
  const std::shared_ptr<Pass> pass = padding_pass_ ? padding_pass_ : pass_;
  lock.unlock();
  pass->WaitUntil(until);
  lock.lock();
  return EvenClock::now() < deadline;
}

void EvenPass::Agree(std::unique_lock<std::mutex>& lock,
                     const RankReport& own) {
  if (report_.empty()) report_ = synchronizer_->agreement_.Encode(own);
  std::vector<int64_t> maxima = report_;
  std::exception_ptr error;
  synchronizer_->reducing_ = true;
  lock.unlock();  // A signal's handler may want the state meanwhile.
  const int64_t start = NowNanos();
  try {
    if (synchronizer_->all_reduce_) synchronizer_->all_reduce_(maxima);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  const int64_t waited = synchronizer_->all_reduce_ ? NowNanos() - start : 0;
  lock.lock();
  synchronizer_->stats_->ranks_wait_seconds += ToSeconds(waited);
  synchronizer_->reducing_ = false;
  synchronizer_->reduced_.notify_all();
  if (error) std::rethrow_exception(error);
  decision_ =
      synchronizer_->agreement_.Decide(std::exchange(report_, {}), maxima);
  steps_ran_out_at_.reset();
}

}  // namespace pipeline::internal
