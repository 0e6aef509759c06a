// The stage of a TableSource. The driver chooses records, and tasks copy them.

#include <algorithm>
#include <utility>

#include "src/engine/task_stage.h"
#include "src/formats/arrow/table_source.h"
#include "src/readers/record_order.h"

namespace pipeline::internal {
namespace {

// Fewer than all, if a take lies between the source and a shuffle.
int64_t TableRecordsWanted(const TableSource& op, const OpenArgs& args) {
  if (!args.order.shuffle || args.order.shuffle->last == nullptr)
    return op.records();
  const auto last = args.order.shuffle->last->find(&op);
  return last == args.order.shuffle->last->end()
             ? 0
             : op.RecordAt(last->second) + 1;
}

class TableStage final : public TaskStage {
 public:
  TableStage(const TableSource& op, const OpenArgs& args)
      : TaskStage(args),
        op_(&op),
        copy_(static_cast<uint32_t>(args.order.branch)),
        order_(args),
        total_(TableRecordsWanted(op, args)),
        exhausted_(order_.Left(total_) == 0) {}

 private:
  std::function<Block()> PlanTask() override {
    if (exhausted_) return nullptr;
    auto cursor = order_.NextCursor(total_);
    std::vector<int64_t> records = order_.Take(RecordsPerTask(), total_);
    exhausted_ = order_.Left(total_) == 0;
    return [this, cursor = std::move(cursor), records = std::move(records)] {
      Block block = op_->Read(records, copy_, context().pool());
      block.cursor = cursor;
      Counters& counters = context().counters();
      counters.records_read += std::ssize(records) - std::ssize(block.faults);
      for (const Column& column : block.columns)
        counters.bytes_read += static_cast<int64_t>(column.value_bytes());
      return block;
    };
  }

  bool exhausted() const override { return exhausted_; }

  int64_t RecordsPerTask() const {
    constexpr size_t kMaxRecords = 1024;
    const size_t bytes = budget().BlockBytes(size_t{256} << 10, 16);
    return static_cast<int64_t>(
        std::min(kMaxRecords, bytes / op_->record_bytes() + 1));
  }

  const TableSource* op_;
  uint32_t copy_;
  RecordOrder order_;
  int64_t total_;
  bool exhausted_;
};

}  // namespace

std::unique_ptr<Stage> TableSource::Open(const OpenArgs& args) const {
  return std::make_unique<TableStage>(*this, args);
}

}  // namespace pipeline::internal
