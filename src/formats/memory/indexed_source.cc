#include "src/formats/memory/indexed_source.h"

#include <utility>

#include "src/readers/record_order.h"
#include "src/sharding/assign_splits.h"

namespace pipeline::internal {
namespace {

int64_t RecordsWanted(const IndexedSource& op, const OpenArgs& args) {
  if (!args.order.shuffle || args.order.shuffle->last == nullptr)
    return op.records();
  const auto last = args.order.shuffle->last->find(&op);
  return last == args.order.shuffle->last->end() ? 0 : last->second.second + 1;
}

class IndexedStage : public Stage {
 public:
  IndexedStage(const IndexedSource& op, const OpenArgs& args)
      : op_(&op),
        pool_(&args.context.pool()),
        stream_(args.order.branch),
        order_(args),
        total_(RecordsWanted(op, args)),
        done_(order_.Left(total_) == 0) {}

  BlockPtr Next() override {
    if (done_) return nullptr;
    auto block = std::make_shared<Block>(op_->schema());
    block->cursor = order_.NextCursor(total_);
    const std::vector<int64_t> records = order_.Take(op_->BlockRows(), total_);
    block->addresses.reserve(records.size());
    for (const int64_t record : records)
      block->addresses.push_back(op_->AddressOf(record, stream_));
    op_->Fill(records, *pool_, *block);
    done_ = order_.Left(total_) == 0;
    return block;
  }

  bool done() const override { return done_; }

 private:
  const IndexedSource* op_;
  BufferPool* pool_;
  uint64_t stream_;
  RecordOrder order_;
  int64_t total_;
  bool done_;
};

}  // namespace

IndexedSource::IndexedSource(OpInfo info) : MemorySource(std::move(info)) {
  ChangeTraits().sharding.supported = true;
  ChangeTraits().order.random_access = true;
}

std::unique_ptr<Stage> IndexedSource::Open(const OpenArgs& args) const {
  return std::make_unique<IndexedStage>(*this, args);
}

std::optional<int64_t> IndexedSource::LengthFor(ShardSpec rank) const {
  return ShareOf(records(), rank.rank, rank.world);
}

std::optional<StageState> IndexedSource::Merge(
    const std::vector<StageState>& states) const {
  return RecordOrder::Merge(states);
}

}  // namespace pipeline::internal
