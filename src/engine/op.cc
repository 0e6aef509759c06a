#include "src/engine/op.h"

#include <algorithm>
#include <new>
#include <set>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/content_hash.h"
#include "src/engine/op_metrics.h"
#include "src/engine/placement.h"
#include "src/engine/resume/history.h"
#include "src/engine/resume/old_rules.h"

namespace pipeline {

const std::vector<Field>& Dataset::fields() const {
  return *(op_->schema() ? op_->schema() : internal::NoFields());
}

std::map<std::string, FieldRole> Dataset::roles() const {
  std::map<std::string, FieldRole> kinds;
  for (const auto& [name, role] : op_->roles()) {
    if (role.kind != FieldRole::kValues) kinds[name] = role.kind;
  }
  return kinds;
}

std::vector<GraphOpCreation> Dataset::Graph() const {
  std::vector<GraphOpCreation> ops;
  std::set<const internal::Op*> seen;
  for (const internal::Op* op : op_->Lineage()) {
    if (seen.insert(op).second) ops.push_back(op->info().Creation());
  }
  return ops;
}

namespace internal {

Op::Op(OpInfo info, std::vector<OpPtr> inputs)
    : info_(std::move(info)),
      inputs_(std::move(inputs)),
      schema_(inputs_.empty() ? nullptr : inputs_[0]->schema()),
      roles_(inputs_.empty() ? std::make_shared<Roles>() : inputs_[0]->roles_) {
  // Ops are opened and destroyed by recursion, and Python's json module cannot
  // read a state that is nested much deeper.
  constexpr int kMaxDepth = 400;
  std::optional<ShardSpec>& own = traits_.sharding.shard;
  for (const OpPtr& input : inputs_) {
    info_.inputs.push_back(input->info().name);
    // A Loader's own op has the name of the Dataset's last, and is no stage.
    const bool is_stage = input->info().name != info_.name;
    depth_ = std::max(depth_, input->depth_ + (is_stage ? 1 : 0));
    const std::optional<ShardSpec> shard = input->traits().sharding.shard;
    if (shard && (!own || own->world == 1)) own = shard;
    if (shard && shard->world > 1 && shard != own) {
      FailArgument(
          "One input's shard is rank {} of {}, but another's is rank {} of {}.",
          shard->rank, shard->world, own->rank, own->world);
    }
    traits_.workers.too_large_to_send |=
        input->traits().workers.too_large_to_send;
    if (input != inputs_[0]) ChangeRoles().Unite(input->roles());
  }
  if (depth_ > kMaxDepth) {
    FailArgument(
        "A Dataset can have at most {} stages in a row. To join many Datasets, "
        "give them all to one concatenate or mix.",
        kMaxDepth);
  }
  traits_.source.gives_records = inputs_.empty();
  traits_.sharding.decides_assignment = inputs_.empty();
  if (inputs_.size() == 1) {
    const OpTraits::Passes& passes = input().traits().passes;
    traits_.passes = {passes.continuous, passes.cycle, passes.cycle_if_endless};
  }
}

RowOp::RowOp(OpInfo info, OpPtr input, RowMapping rows)
    : Op(std::move(info), std::move(input)) {
  OpTraits& traits = ChangeTraits();
  traits.rows = rows;
  traits.order.random_access = this->input().traits().order.random_access;
  traits.sharding.supported = InputsSupportSharding();
  traits.resume = {.stateless = true, .counts_rows = false};
}

const std::string& Op::DataName() const {
  if (!inputs_.empty()) return input().DataName();
  return traits_.source.data_name.empty() ? info_.label()
                                          : traits_.source.data_name;
}

std::vector<const Op*> Op::Lineage() const {
  std::vector<const Op*> ops;
  for (std::vector<const Op*> pending = {this}; !pending.empty();) {
    ops.push_back(pending.back());
    pending.pop_back();
    for (const OpPtr& input : ops.back()->inputs())
      pending.push_back(input.get());
  }
  std::reverse(ops.begin(), ops.end());
  return ops;
}

const Op* Op::FindInLineage(
    const std::function<bool(const OpTraits&)>& matches) const {
  for (const Op* op : Lineage()) {
    if (matches(op->traits())) return op;
  }
  return nullptr;
}

const Op* Op::FindQueue() const {
  return FindInLineage([](const OpTraits& op) { return op.source.is_queue; });
}

Roles& Op::ChangeRoles() {
  if (roles_.use_count() > 1) roles_ = std::make_shared<Roles>(*roles_);
  return *roles_;
}

std::optional<int64_t> Op::LengthFor(ShardSpec rank) const {
  if (traits_.rows != RowMapping::kOneToOne) return std::nullopt;
  return input().LengthFor(rank);
}

std::optional<int64_t> Op::EstimateLength() const {
  if (const std::optional<int64_t> rows = Length()) return rows;
  if (inputs_.empty()) return std::nullopt;
  return SumOverInputs([&](size_t i) { return inputs_[i]->EstimateLength(); });
}

std::optional<int64_t> Op::SumOverInputs(
    const std::function<std::optional<int64_t>(size_t)>& rows) const {
  __int128_t total = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::optional<int64_t> count = rows(i);
    if (!count) return std::nullopt;
    total += *count;
  }
  return static_cast<int64_t>(std::min<__int128_t>(total, kEndless));
}

std::optional<StageState> Op::Merge(
    const std::vector<StageState>& states) const {
  return traits_.resume.stateless ? input().Merge(states) : std::nullopt;
}

// A sum, so that the order of the fields does not matter.
uint64_t Op::HashContent(const Block& block, size_t row) const {
  uint64_t sum = 0;
  for (size_t i = 0; i < block.columns.size(); ++i)
    sum += HashValue(block.view(i), row);
  return sum;
}

bool Op::IsInterruptedBy(const Fault& fault) const {
  // The rows of a queue would be lost.
  if (fault.damage || FindQueue() != nullptr) return false;
  try {
    std::rethrow_exception(fault.error);
  } catch (const Error& error) {
    return error.code() != Code::kDataLoss &&
           error.code() != Code::kInvalidArgument;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;  // A callback's own.
  }
}

bool Op::InputsKnown() const {
  return std::all_of(inputs_.begin(), inputs_.end(), [](const OpPtr& input) {
    return input->schema() != nullptr;
  });
}

std::unique_ptr<Stage> Op::OpenInputAsOwn(const OpenArgs& args) const {
  std::unique_ptr<Stage> stage = OpenStage(input(), args);
  if (stage->maker_ == nullptr) stage->maker_ = &input();
  return stage;
}

bool Op::InputsSupportSharding() const {
  return std::all_of(inputs_.begin(), inputs_.end(), [](const OpPtr& input) {
    return input->traits().sharding.supported;
  });
}

std::optional<StageState> Op::MergeAlike(
    const std::vector<StageState>& states) const {
  std::vector<StageState> inner;
  for (const StageState& state : states) {
    if (state.empty() || state.values != states[0].values) return std::nullopt;
    inner.push_back(state.Input());
  }
  std::optional<StageState> merged = input().Merge(inner);
  if (!merged) return std::nullopt;
  return StageState{states[0].values, {*std::move(merged)}};
}

uint64_t Op::RandomOrdinal() const {
  uint64_t ordinal = 0;
  for (const Op* op : Lineage())
    ordinal += op != this ? op->traits().order.random_draws : 0;
  return ordinal;
}

uint64_t Op::RandomKey(uint64_t seed, const OpenArgs& args) const {
  const uint64_t ordinal = args.resume.history
                               ? args.resume.history->DrawsBefore(*this)
                               : RandomOrdinal();
  return Hash({seed, ordinal, static_cast<uint64_t>(args.order.epoch)}) ^
         args.order.branch;
}

std::unique_ptr<Stage> OpenStage(const Op& op, const OpenArgs& args) {
  if (std::unique_ptr<Stage> stage = OpenResumed(op, args)) return stage;
  if (args.downstream.hook != nullptr && op.traits().source.gives_records)
    return args.downstream.hook->Open(op, args);
  const Placement* placement = args.context.placement();
  if (placement != nullptr && placement->Has(op))
    return placement->Open(op, args.WithState(args.state));
  return op.Open(args.WithState(args.state));
}

Input::Input(const Op& op, const OpenArgs& args)
    : op_(&op),
      context_(&args.context),
      stage_(OpenStage(op, args)),
      meter_(&context_->profile().Of(stage_->maker_ != nullptr ? stage_->maker_
                                                               : &op)) {
  meter_->has_stage = true;
  for (const Op* each = &op;; each = &each->input()) {
    OpMeter& meter = context_->profile().Of(each);
    if (!meter.fusable && !(args.wrapped && each == &op))
      counted_.push_back(&meter);
    if (stage_->maker_ == nullptr || each == stage_->maker_) break;
  }
}

BlockPtr Input::Next() {
  if (failed_) return nullptr;
  const uint64_t round = context_->poll_round();
  // Whatever could change its answer brings another round.
  if (empty_poll_ && round == empty_poll_->second) return nullptr;
  const OpSpan span(meter_);
  // If a round went by without a poll, nobody had room for the rows.
  if (empty_poll_ && round - empty_poll_->second <= 1)
    meter_->awaited.Add(context_->profile().idle().get() - empty_poll_->first);
  empty_poll_.reset();
  BlockPtr block = Poll();
  if (block) {
    for (OpMeter* meter : counted_) CountRows(*block, *meter);
  } else if (!done()) {
    empty_poll_.emplace(context_->profile().idle().get(), round);
  }
  return block;
}

BlockPtr Input::Poll() {
  std::exception_ptr error;
  try {
    BlockPtr block = stage_->Next();
    while (block && block->rows() == 0) {
      block = context_->stopped() ? nullptr : stage_->Next();
    }
    if (kVerifiesBlocks && block) block->Verify();
    return block;
  } catch (...) {
    failed_ = true;
    error = op_->info().AnnotateCurrent();
  }
  return std::make_shared<const Block>(Tombstone(std::move(error)));
}

}  // namespace internal
}  // namespace pipeline
