// The one op behind all kinds of callback. It gives a function a group of
// records, and gets any number back. src/workers/job_stage.h has its state.

#include "pipeline/internal/callback.h"

#include <atomic>
#include <utility>

#include "src/base/random.h"
#include "src/collate/block_writer.h"
#include "src/engine/placement.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/user_code.h"
#include "src/stages/user/derivation.h"
#include "src/workers/job_stage.h"

namespace pipeline::internal {
namespace {

using Elements = std::vector<Element>;

RowMapping RowsOf(const Callback& callback) {
  if (callback.results == Callback::Results::kOne) return RowMapping::kOneToOne;
  if (callback.results == Callback::Results::kItselfOrNone)
    return RowMapping::kSubset;
  return callback.group_size > 1 ? RowMapping::kGroups : RowMapping::kOneToMany;
}

class CallbackOp : public RowOp, public MovableOp, public PortableOp {
 public:
  CallbackOp(OpInfo info, OpPtr input, Callback callback,
             CallbackOptions options)
      : RowOp(std::move(info), std::move(input), RowsOf(callback)),
        callback_(std::move(callback)),
        options_(std::move(options)) {
    CheckWorkers();
    CheckPositive("size", callback_.group_size);
    for (const Op* op : this->input().Lineage())
      callbacks_before_ += op->traits().stats.callback_threads > 0 ? 1 : 0;
    OpTraits& traits = ChangeTraits();
    traits.order.random_draws = callback_.seed ? 1 : 0;
    traits.resume = {.counts_rows =
                         callback_.results == Callback::Results::kAny};
    traits.source.gives_records = options_.is_source;
    traits.workers.processes = callback_.processes;
    traits.stats.callback_threads = options_.concurrency;
    if (callback_.derivation) {
      if (schema()) SetSchema(DerivedSchema(*callback_.derivation, *schema()));
      DeriveRoles(*callback_.derivation, ChangeRoles());
      return;
    }
    ChangeRoles().HidePadding();
    if (traits.rows == RowMapping::kSubset) return;
    SetSchema(DeclaredSchema(options_.fields));
    ChangeRoles().ForgetValues();
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;

  std::string Arguments() const override {
    if (callback_.derivation) return callback_.derivation->arguments;
    std::string text = DescribeOptions(options_);
    const auto add = [&](const char* name, auto number) {
      text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, number);
    };
    if (callback_.seed) add("seed", *callback_.seed);
    if (callback_.group_size > 1) add("size", callback_.group_size);
    return text;
  }

  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    if (states[0].empty() || states[0].Number("given") > 0) return std::nullopt;
    return MergeAlike(states);
  }

  std::optional<Mobility> mobility() const override {
    if (options_.is_source) return std::nullopt;
    if (traits().rows == RowMapping::kOneToOne)
      return Mobility{.reads_files = callback_.loads};
    if (traits().rows != RowMapping::kSubset) return std::nullopt;
    return Mobility{.drops = Drops::kAnything};
  }
  OpPtr CopyOnto(OpInfo info, OpPtr input) const override {
    return std::make_shared<const CallbackOp>(std::move(info), std::move(input),
                                              callback_, options_);
  }
  std::optional<std::string> NameInInput(
      const std::string& field) const override {
    if (traits().rows != RowMapping::kSubset) return std::nullopt;
    return field;
  }

  Portability portability() const override {
    return {.worth_sending = true,
            .is_callback = true,
            .group_size = static_cast<size_t>(callback_.group_size)};
  }
  const Op& feeder() const override { return input(); }
  uint64_t PassKey(const OpenArgs& args) const override {
    const uint64_t key = RandomKey(callback_.seed.value_or(0), args);
    // Callbacks with no seed would share a key, and so their numbers.
    return callback_.seed ? key : Hash({key, callbacks_before_});
  }
  void ApplyTo(Block& block, const ApplyArgs& args,
               Context& context) const override {
    CallBatcher unused;
    block = MakeCalls(block, args, context.pool(), unused).writer.Finish();
  }

  struct Output {
    BlockWriter writer;
    std::vector<uint32_t> sources{};  // As in JobStage::Results.
    Elements group{};                 // Scratch.
  };

  // Calls the function for each group, up to the first that ends the pass.
  Output MakeCalls(const Block& rows, const ApplyArgs& args, BufferPool& pool,
                   CallBatcher& batcher) const {
    Output output = {BlockWriter(args.fields, schema() != nullptr, pool)};
    batcher.Run(options_, [&] {
      const size_t step = callback_.group_size > 1 ? rows.rows() : 1;
      size_t row = 0;
      while (row < rows.rows() && args.proceed(rows.addresses[row]) &&
             CallGroup(rows, row, row + step, args, output))
        row += step;
      output.group.clear();
      return row;
    });
    return output;
  }

  const CallbackOptions& options() const { return options_; }

 private:
  void CheckWorkers() const {
    constexpr int kMax = 1024;
    if (options_.concurrency < 1 || options_.concurrency > kMax) {
      FailArgument("concurrency is {}, but must be from 1 to {}.",
                   options_.concurrency, kMax);
    }
    if (callback_.processes < 0 || callback_.processes > kMax) {
      FailArgument("processes is {}, but must be from 0 to {}.",
                   callback_.processes, kMax);
    }
    if (callback_.processes > 0 && options_.concurrency > 1) {
      FailArgument(
          "Give concurrency or processes, but not both: a process makes one "
          "call at a time.");
    }
  }

  static Callback::Seeds SeedsFor(uint64_t key, const Address& address) {
    const uint64_t random =
        Hash({key, static_cast<uint64_t>(address.file),
              static_cast<uint64_t>(address.offset), uint64_t{address.copy}});
    return {random, Hash({random})};
  }

  // Adds the group's results and then its tombstones, except for those that
  // were given before a restore. False if the pass ends here.
  bool CallGroup(const Block& rows, size_t begin, size_t end,
                 const ApplyArgs& args, Output& output) const {
    Elements& group = output.group;
    group.clear();
    std::vector<const Fault*> faults;
    for (size_t row = begin; row < end; ++row) {
      if (const Fault* fault = rows.FaultAt(row)) {
        faults.push_back(fault);
      } else {
        group.push_back(rows.ToElement(row));
      }
    }
    Address address = rows.addresses[begin];
    const auto fail = [&](std::exception_ptr error, bool damage = false) {
      output.writer.AppendTombstone(
          address, {.error = std::move(error), .damage = damage});
      output.sources.push_back(begin);
      return damage && args.skips_errors;
    };
    try {
      if (!group.empty()) callback_.call(group, SeedsFor(args.key, address));
    } catch (const Error& error) {
      if (!callback_.derivation) return fail(std::current_exception());
      return fail(info().AnnotateCurrent(address),
                  error.code() == Code::kInvalidArgument);
    } catch (...) {
      return fail(std::current_exception());
    }
    try {
      const size_t given = begin == 0 ? args.given : 0;
      if (given > 0 && given >= group.size() + faults.size()) {
        Fail(Code::kFailedPrecondition,
             "The function gave fewer results than when the state was saved.");
      }
      for (size_t i = given; i < group.size(); ++i) {
        Address own = rows.addresses[begin];
        if (callback_.results == Callback::Results::kAny) {
          own.copy = static_cast<uint32_t>(Hash({own.copy, i}));
        } else {
          own = address = rows.addresses.at(begin + i);
        }
        if (callback_.may_give_none && group[i].tensors().empty()) {
          if (!fail(ErrorOfNone(own), /*damage=*/true)) return false;
          continue;
        }
        output.writer.Append(group[i], own);
        output.sources.push_back(begin);
      }
      for (size_t i = std::max(given, group.size()) - group.size();
           i < faults.size(); ++i) {
        output.writer.AppendTombstone(rows.addresses[faults[i]->row],
                                      *faults[i]);
        output.sources.push_back(begin);
      }
    } catch (const std::exception&) {
      RethrowFailedAllocation();
      return fail(info().AnnotateCurrent(address));
    }
    return true;
  }

  std::exception_ptr ErrorOfNone(const Address& address) const {
    const Error error(
        Code::kInvalidArgument,
        "The function gave None, which marks a damaged record. To leave such "
        "records out, add skip_errors after it. Otherwise it must give a dict "
        "or a tuple.");
    return std::make_exception_ptr(info().Annotate(error, address));
  }

  Callback callback_;
  CallbackOptions options_;
  uint64_t callbacks_before_ = 0;
};

// Makes the calls on threads of its own.
class CallbackStage final : public JobStage {
 public:
  CallbackStage(const CallbackOp& op, const OpenArgs& args)
      : JobStage({op, op.input(), op.options().concurrency, 1,
                  op.portability().group_size},
                 args),
        op_(&op),
        key_(op.PassKey(args)),
        schema_(op.schema()),
        schema_known_(schema_ != nullptr) {}

 private:
  size_t RecordsPerJob() const override { return batcher_.records(); }
  bool KnowsFields() const override { return schema_known_; }

  Work PlanWork(const Runs& /*runs*/) override {
    return [this, schema = schema_](const Job& job) {
      const auto proceed = [&](const Address& /*row*/) {
        return !job.abandoned();
      };
      CallbackOp::Output output = op_->MakeCalls(
          job.rows,
          {epoch(), skips_errors(), key_, job.given, schema, nullptr, proceed},
          context().pool(), batcher_);
      Results results = {output.writer.Finish(), std::move(output.sources)};
      if (!schema && !results.block.columns.empty()) {
        schema_ = results.block.schema;
        schema_known_ = true;
      }
      return results;
    };
  }

  const CallbackOp* op_;
  const uint64_t key_;
  CallBatcher batcher_;
  // Until `schema_known_`, one task runs at a time, and it may set this.
  SchemaPtr schema_;
  std::atomic<bool> schema_known_;
};

std::unique_ptr<Stage> CallbackOp::Open(const OpenArgs& args) const {
  return std::make_unique<CallbackStage>(*this, args);
}

}  // namespace

Dataset AddCallback(const Dataset& input, std::string type, Callback callback,
                    CallbackOptions options, const Location& at) {
  return MakeDataset<CallbackOp>(std::move(type), at, OpOf(input),
                                 std::move(callback), std::move(options));
}

Dataset Derive(const Dataset& input, Derivation derivation,
               CallbackOptions options, const Location& at) {
  const auto shared = std::make_shared<const Derivation>(std::move(derivation));
  const auto call = [shared](Elements& group, Callback::Seeds) {
    DeriveRecord(*shared, group[0]);
  };
  return AddCallback(
      input, shared->type,
      {.call = call, .processes = shared->processes, .derivation = shared},
      std::move(options), at);
}

}  // namespace pipeline::internal
