// All kinds of callback share one stage, which gives a function a group of
// records and gets any number back. Its state is where the current group began,
// and how many of that group's results have been given.

#include <atomic>
#include <utility>

#include "src/base/random.h"
#include "src/collate/block_writer.h"
#include "src/collate/runs.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/resume/held_rows.h"
#include "src/engine/row_feed.h"
#include "src/engine/task_stage.h"
#include "src/engine/user_code.h"
#include "src/stages/user/derivation.h"

namespace pipeline {
namespace internal {
namespace {

using Elements = std::vector<Element>;

struct Callback {
  // Replaces the group with its results.
  std::function<void(Elements& group, uint64_t random)> call;
  RowMapping rows;
  int64_t group_size = 1;
  std::optional<uint64_t> seed{};
  // Set if the function is the library's own, and not the user's.
  std::shared_ptr<const Derivation> derivation{};
};

class CallbackOp : public RowOp, public MovableOp {
 public:
  CallbackOp(OpInfo info, OpPtr input, Callback callback,
             CallbackOptions options)
      : RowOp(std::move(info), std::move(input),
              callback.group_size > 1 ? RowMapping::kGroups : callback.rows),
        callback_(std::move(callback)),
        options_(std::move(options)) {
    constexpr int kMaxThreads = 1024;
    if (options_.concurrency < 1 || options_.concurrency > kMaxThreads) {
      FailArgument("concurrency is {}, but must be from 1 to {}.",
                   options_.concurrency, kMaxThreads);
    }
    CheckPositive("size", callback_.group_size);
    OpTraits& traits = ChangeTraits();
    traits.order.random_draws = callback_.seed ? 1 : 0;

    traits.resume = {.counts_rows = callback_.rows == RowMapping::kOneToMany};
    traits.source.gives_records = options_.is_source;
    traits.stats.callback_threads = options_.concurrency;
    if (callback_.derivation) {
      if (schema()) SetSchema(DerivedSchema(*callback_.derivation, *schema()));
      DeriveRoles(*callback_.derivation, ChangeRoles());
      return;
    }
    ChangeRoles().HidePadding();
    if (callback_.rows == RowMapping::kSubset) return;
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
    if (traits().rows == RowMapping::kOneToOne) return Mobility();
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

  const Callback& callback() const { return callback_; }
  const CallbackOptions& options() const { return options_; }

 private:
  Callback callback_;
  CallbackOptions options_;
};

// One task's work.
struct Job {
  Runs runs;
  Position start;
  // The first group's results that were given before a restore.
  size_t given = 0;
  SchemaPtr schema;
  uint64_t number = 0;
};

// Where the stage stands after one result.
struct Progress {
  size_t rows = 0;   // The job's rows that are in finished groups.
  size_t given = 0;  // Of the next group's results.
};

// `cycle` is from CycleBehind(). If the job is `one_group`, it holds all its
// rows until the last result, and otherwise one at a time.
std::shared_ptr<const Cursor> CursorOf(const Job& job,
                                       std::vector<Progress> progress,
                                       const CycleOp* cycle, bool one_group) {
  std::vector<std::pair<Position, size_t>> runs;
  runs.reserve(job.runs.size());
  for (const Run& run : job.runs)
    runs.emplace_back(run.block->After(run.begin), run.size());
  return MakeCursor([start = job.start, runs = std::move(runs),
                     progress = std::move(progress), cycle,
                     one_group](size_t row) {
    const auto after = [&](size_t rows) {
      Position position = start;
      for (auto run = runs.begin(); rows > 0 && run != runs.end(); ++run) {
        const size_t count = std::min(rows, run->second);
        position = {run->first.cursor, run->first.row + count - 1};
        rows -= count;
      }
      return position.Save();
    };
    const Progress& now = progress[row];
    StageState state = {{{"given", {static_cast<int64_t>(now.given)}}},
                        {after(now.rows)}};
    if (cycle != nullptr && now.given > 0)
      NoteHeldRows(*cycle, after(one_group ? SIZE_MAX : now.rows + 1), state);
    return state;
  });
}

class CallbackStage : public TaskStage {
 public:
  CallbackStage(const CallbackOp& op, uint64_t key, const OpenArgs& args)
      : TaskStage(args, op.options().concurrency),
        op_(&op),
        group_size_(op.callback().group_size),
        key_(key),
        skips_errors_(args.downstream.skips_errors),
        cycle_(CycleBehind(op.input(), args)),
        input_(op.input(),
               args.ForRereading(
                   args.state.Count("given") > 0 ? op.callback().group_size : 0,
                   args.order.shuffle)),
        schema_(op.schema()),
        schema_known_(schema_ != nullptr) {
    job_.start = input_.position();
    job_.given = args.state.Count("given");
  }

 private:
  struct Output {
    BlockWriter writer;
    std::vector<Progress> progress{};
    Elements group{};
  };

  std::function<Block()> PlanTask() override {
    // The first result decides the fields of all, so it must be made alone.
    if (!schema_known_ && tasks_ahead() > 0) return nullptr;
    if (!FillJob()) return nullptr;
    job_.schema = schema_;
    const uint64_t next = job_.number + 1;
    Job job = std::exchange(job_, {{}, input_.position(), 0, nullptr, next});
    records_ = 0;
    return [this, job = std::move(job)] { return RunJob(job); };
  }

  bool exhausted() const override {
    return job_.runs.empty() && (faulted_ || input_.done());
  }

  // Adds rows to the job, and returns whether it can start. A job is one whole
  // group, or if groups are single records, as many as are available.
  bool FillJob() {
    const size_t wanted = group_size_ > 1 ? group_size_ : batcher_.records();
    while (!faulted_ && records_ < wanted && input_.Ready()) {
      size_t count = std::min(input_.good(), wanted - records_);
      records_ += count;
      if (count == 0) {
        const Fault& fault = input_.fault();
        if (op_->IsInterruptedBy(fault)) {
          if (group_size_ == 1 && !job_.runs.empty()) break;
          std::rethrow_exception(fault.error);
        }
        faulted_ = fault.IsFatal(skips_errors_);
        count = 1;
      }
      job_.runs.push_back({.block = input_.block(),
                           .begin = input_.row(),
                           .end = input_.row() + count});
      input_.Advance(count);
    }
    return !job_.runs.empty() && (group_size_ == 1 || records_ == wanted ||
                                  faulted_ || input_.done());
  }

  Block RunJob(const Job& job) {
    SchemaPtr fields = NoFields();
    for (const Run& run : job.runs) {
      if (fields->empty()) fields = run.block->schema;
    }
    const Block rows = Collect(job.runs, fields);
    Output output = {
        BlockWriter(job.schema, op_->schema() != nullptr, context().pool())};
    batcher_.Run(op_->options(), [&] {
      const size_t step = group_size_ > 1 ? rows.rows() : 1;
      size_t row = 0;
      for (; row < rows.rows() && job.number < first_failed_ &&
             !context().stopped();
           row += step) {
        if (!RunGroup(rows, row, row + step, row == 0 ? job.given : 0,
                      output)) {
          first_failed_ = std::min(first_failed_.load(), job.number);
          break;
        }
      }
      output.group.clear();
      return row;
    });
    // A job that was cut short must not pass for a complete one.
    if (context().stopped()) Fail(Code::kCancelled, "The pass was abandoned.");
    Block block = output.writer.Finish();
    block.cursor =
        CursorOf(job, std::move(output.progress), cycle_, group_size_ > 1);
    if (!job.schema && !block.columns.empty()) {
      schema_ = block.schema;
      schema_known_ = true;
    }
    return block;
  }

  // Adds the group's results and then its tombstones, except for the first
  // `given`. False if the pass ends here.
  bool RunGroup(const Block& rows, size_t begin, size_t end, size_t given,
                Output& output) const {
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
    const auto fail = [&](std::exception_ptr error) {
      output.writer.AppendTombstone(address, {.error = std::move(error)});
      output.progress.push_back({begin, given});
      return false;
    };
    try {
      const auto place = {key_, static_cast<uint64_t>(address.file),
                          static_cast<uint64_t>(address.offset),
                          uint64_t{address.copy}};
      if (!group.empty()) op_->callback().call(group, Hash(place));
    } catch (const Error& error) {
      if (!op_->callback().derivation) return fail(std::current_exception());
      const bool damage = error.code() == Code::kInvalidArgument;
      output.writer.AppendTombstone(
          address,
          {.error = op_->info().AnnotateCurrent(address), .damage = damage});
      output.progress.push_back({end, 0});
      return damage && skips_errors_;
    } catch (...) {
      return fail(std::current_exception());
    }
    try {
      const size_t total = group.size() + faults.size();
      if (given > 0 && given >= total) {
        Fail(Code::kFailedPrecondition,
             "The function gave fewer results than when the state was saved.");
      }
      while (given < total) {
        if (given < group.size()) {
          Address part = address;
          if (op_->callback().rows == RowMapping::kOneToMany) {
            part.copy = static_cast<uint32_t>(Hash({part.copy, given}));
          }
          output.writer.Append(group[given], part);
        } else {
          const Fault& fault = *faults[given - group.size()];
          output.writer.AppendTombstone(rows.addresses[fault.row], fault);
        }
        ++given;
        output.progress.push_back(given == total ? Progress{end, 0}
                                                 : Progress{begin, given});
      }
    } catch (const std::exception&) {
      RethrowFailedAllocation();
      return fail(op_->info().AnnotateCurrent(address));
    }
    return true;
  }

  const CallbackOp* op_;
  const size_t group_size_;
  const uint64_t key_;
  const bool skips_errors_;
  const CycleOp* cycle_;
  RowFeed input_;
  Job job_;             // Being filled.
  size_t records_ = 0;  // In it, not counting tombstones.
  bool faulted_ = false;
  CallBatcher batcher_;
  // Until `schema_known_`, one task runs at a time, and it may set this.
  SchemaPtr schema_;
  std::atomic<bool> schema_known_;
  std::atomic<uint64_t> first_failed_ = UINT64_MAX;
};

std::unique_ptr<Stage> CallbackOp::Open(const OpenArgs& args) const {
  return std::make_unique<CallbackStage>(
      *this, RandomKey(callback_.seed.value_or(0), args), args);
}

}  // namespace

Dataset Derive(const Dataset& input, Derivation derivation,
               CallbackOptions options, const Location& at) {
  const auto shared = std::make_shared<const Derivation>(std::move(derivation));
  Callback callback = {
      .call = [shared](Elements& group,
                       uint64_t) { DeriveRecord(*shared, group[0]); },
      .rows = RowMapping::kOneToOne,
      .derivation = shared};
  return MakeDataset<CallbackOp>(shared->type, at, OpOf(input),
                                 std::move(callback), std::move(options));
}

}  // namespace internal

using internal::Callback;
using internal::CallbackOp;
using internal::Elements;
using internal::MakeDataset;
using internal::RowMapping;

Dataset Dataset::Map(std::function<Element(Element)> function,
                     const CallbackOptions& options, const Location& at) const {
  auto call = [function = std::move(function)](Elements& group, uint64_t) {
    group[0] = function(std::move(group[0]));
  };
  return MakeDataset<CallbackOp>(
      "Map", at, op_, Callback{std::move(call), RowMapping::kOneToOne},
      options);
}

Dataset Dataset::FlatMap(std::function<Elements(Element)> function,
                         const CallbackOptions& options,
                         const Location& at) const {
  auto call = [function = std::move(function)](Elements& group, uint64_t) {
    group = function(std::move(group[0]));
  };
  return MakeDataset<CallbackOp>(
      "FlatMap", at, op_, Callback{std::move(call), RowMapping::kOneToMany},
      options);
}

Dataset Dataset::Filter(std::function<bool(const Element&)> keep,
                        const CallbackOptions& options,
                        const Location& at) const {
  auto call = [keep = std::move(keep)](Elements& group, uint64_t) {
    if (!keep(group[0])) group.clear();
  };
  return MakeDataset<CallbackOp>("Filter", at, op_,
                                 Callback{std::move(call), RowMapping::kSubset},
                                 options);
}

Dataset Dataset::RandomMap(std::function<Element(Element, uint64_t)> function,
                           const RandomMapOptions& options,
                           const Location& at) const {
  auto call = [function = std::move(function)](Elements& group,
                                               uint64_t random) {
    group[0] = function(std::move(group[0]), random);
  };
  return MakeDataset<CallbackOp>(
      "RandomMap", at, op_,
      Callback{std::move(call), RowMapping::kOneToOne, 1, options.seed},
      options.callback);
}

Dataset Dataset::MapMany(std::function<Elements(Elements)> function,
                         int64_t size, const CallbackOptions& options,
                         const Location& at) const {
  auto call = [function = std::move(function)](Elements& group, uint64_t) {
    group = function(std::move(group));
  };
  return MakeDataset<CallbackOp>(
      "MapMany", at, op_,
      Callback{std::move(call), RowMapping::kOneToMany, size}, options);
}

}  // namespace pipeline
