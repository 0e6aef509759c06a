// What the stages that group rows by their lengths have in common. They plan
// which rows go together, and tasks copy them.

#ifndef PIPELINE_STAGES_BATCH_REGROUP_H_
#define PIPELINE_STAGES_BATCH_REGROUP_H_

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/engine/task_stage.h"
#include "src/engine/transform_op.h"
#include "src/stages/common/window_planner.h"

namespace pipeline::internal {

// One row. Whoever makes it keeps the block alive.
struct RowRef {
  const Block* block = nullptr;
  size_t row = 0;

  const Address& address() const { return block->addresses[row]; }
};

// How many rows it gives depends on what is in its input.
class RegroupOp : public Op {
 public:
  std::optional<int64_t> LengthFor(ShardSpec rank) const final {
    return input().LengthFor(rank) == kEndless ? std::optional(kEndless)
                                               : std::nullopt;
  }

  // The transforms just upstream that can be deferred until a batch is filled.
  // They change no length, so rows are grouped first, and take less memory
  // while they wait.
  const TransformChain& deferred() const { return deferred_; }
  // Whether it leaves the padding to a later op. See collate_groups.h.
  bool only_groups() const { return traits().rows == RowMapping::kGroups; }

 protected:
  RegroupOp(OpInfo info, OpPtr input, RowMapping rows)
      : Op(std::move(info), std::move(input)),
        deferred_(this->input(), rows == RowMapping::kGroups
                                     ? TransformChain::Reach::kNone
                                     : TransformChain::Reach::kDeferrable) {
    ChangeTraits().rows = rows;
  }

 private:
  TransformChain deferred_;
};

// The stage of a RegroupOp. It ends at a record that it refuses, or at the
// first tombstone that no later stage will skip.
class RegroupStage : public TaskStage {
 protected:
  using Task = std::function<Block()>;

  RegroupStage(const Op& op, const OpenArgs& args)
      : TaskStage(args),
        op_(&op),
        skips_errors_(args.downstream.skips_errors) {}

  // Only an op that only groups can have a skip_errors after it.
  bool IsFatal(const Fault& fault) const {
    return fault.IsFatal(skips_errors_);
  }
  bool only_groups() const { return op_->traits().rows == RowMapping::kGroups; }

  // These stand for TaskStage's PlanTask() and exhausted().
  virtual Task Plan() = 0;
  virtual bool planned_all() const = 0;

  // Returns a last task, which gives the error.
  Task EndWith(const std::exception_ptr& error);
  // Returns the tombstone's error, to be given after the rows that wait. An
  // error that interrupts the stage is thrown at once instead.
  std::exception_ptr ErrorAt(RowRef tombstone) const;
  // An InvalidArgument that names the record and the op.
  std::exception_ptr Refuse(RowRef row, const std::string& message) const;
  void CountDropped(size_t records) const {
    context().counters().records_dropped += static_cast<int64_t>(records);
  }

  Task PlanTask() override { return ended_ ? nullptr : Plan(); }
  bool exhausted() const override { return ended_ || planned_all(); }

 private:
  const Op* op_;
  bool skips_errors_;
  bool ended_ = false;
};

// A window's rows, put into groups.
struct Grouping {
  struct Group {
    uint32_t begin;  // In `rows`.
    uint32_t end;
  };

  // A part of a row along its first axis.
  struct Part {
    int64_t begin = 0;
    bool last = true;  // No later group has a part of that row.
  };

  std::vector<RowRef> rows;
  std::vector<Part> parts;    // One for each of `rows`, or none if none is cut.
  std::vector<Group> groups;  // In the order in which they are given.
  size_t dropped = 0;
  // The error of the row at which grouping stopped. It is given after the
  // groups.
  std::exception_ptr error;

  std::span<const RowRef> Rows(size_t group) const {
    return {rows.data() + groups[group].begin, rows.data() + groups[group].end};
  }
};

// Groups the rows of one window after another.
class WindowGroupStage : public RegroupStage {
 protected:
  // The pointer also keeps the rows alive.
  using GroupingPtr = std::shared_ptr<const Grouping>;

  WindowGroupStage(std::string_view kind, const Op& op, const Op& feeder,
                   int64_t window, const OpenArgs& args, bool cuts_rows = false)
      : RegroupStage(op, args),
        input_(
            args, [this](Window rows) { return GroupWindow(std::move(rows)); },
            kind, feeder, window, args, std::nullopt, cuts_rows) {}

  // The window has no tombstones, but for those that will be skipped. Tasks
  // call this, and the driver calls the others.
  virtual Grouping Group(const Window& window) const = 0;
  // Called before a window's groups are given, if it has fields.
  virtual void Prepare(const SchemaPtr& schema) = 0;
  virtual size_t GroupsPerTask(const Window& window,
                               const Grouping& grouping) const = 0;
  // Makes a row of each of the groups from `begin` to `end`.
  virtual Task Fill(GroupingPtr grouping, size_t begin, size_t end) const = 0;

 private:
  struct Grouped {
    Window window;
    Grouping grouping;
  };

  Task Plan() final;
  bool planned_all() const final { return !current_ && input_.done(); }
  std::shared_ptr<const Grouped> GroupWindow(Window window) const;
  void Start(const Grouped& grouped);

  WindowPlanner<const Grouped> input_;
  std::shared_ptr<const Grouped> current_;
  size_t given_ = 0;  // How many of its groups have been given.
};

// The indices of `lengths`, longest first, and in order where they are equal.
std::vector<uint32_t> LongestFirst(std::span<const int64_t> lengths);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_REGROUP_H_
