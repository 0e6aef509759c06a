#include <atomic>
#include <utility>

#include "src/collate/block_writer.h"
#include "src/engine/task_stage.h"
#include "src/engine/user_code.h"
#include "src/readers/memory_source.h"

namespace pipeline {
namespace internal {
namespace {

class IterableOp : public MemorySource {
 public:
  IterableOp(OpInfo info, std::function<Generator()> make,
             CallbackOptions options)
      : MemorySource(std::move(info)),
        make_(std::move(make)),
        options_(std::move(options)) {
    if (options_.concurrency != 1)
      FailArgument("An iterable has no concurrency other than 1.");
    SetSchema(DeclaredSchema(options_.fields));
    ChangeTraits().stats.callback_threads = 1;
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return DescribeOptions(options_); }

  Generator MakeGenerator() const { return make_(); }
  const CallbackOptions& options() const { return options_; }

 private:
  std::function<Generator()> make_;
  CallbackOptions options_;
};

// Its tasks run one after another on one thread, which owns all but `ended_`.
class IterableStage : public TaskStage {
 public:
  IterableStage(const IterableOp& op, const OpenArgs& args)
      : TaskStage(args, 1),
        op_(&op),
        stream_(args.order.branch),
        start_(args.state.Count("records")),
        schema_(op.schema()) {}

 private:
  std::function<Block()> PlanTask() override {
    if (ended_) return nullptr;
    return [this] { return Generate(); };
  }

  bool exhausted() const override { return ended_; }

  Block Generate() {
    const size_t block_bytes = budget().BlockBytes(size_t{256} << 10, 16);
    BlockWriter writer(schema_, op_->schema() != nullptr, context().pool());
    const int64_t first = std::max(next_, start_);
    if (ended_) return writer.Finish();
    batcher_.Run(op_->options(), [&] {
      size_t calls = 0;
      for (; calls < batcher_.records() && writer.bytes() < block_bytes &&
             !ended_;
           ++calls) {
        if (context().stopped() || !AddNext(writer)) {
          generator_ = nullptr;
          ended_ = true;
        }
      }
      return calls;
    });
    Block block = writer.Finish();
    if (!block.columns.empty()) schema_ = block.schema;
    block.cursor = IterableOp::CursorAfter(first);
    return block;
  }

  // False if there will be no more.
  bool AddNext(BlockWriter& writer) {
    const Address address = op_->AddressOf(next_, stream_);
    std::optional<Element> element;
    try {
      if (next_ == 0) generator_ = op_->MakeGenerator();
      element = generator_();
    } catch (...) {
      writer.AppendTombstone(address, {.error = std::current_exception()});
      return false;
    }
    try {
      if (!element && next_ < start_) {
        Fail(Code::kFailedPrecondition,
             "The iterable ends before the saved position, {}.", start_);
      }
      if (element && next_++ >= start_) writer.Append(*element, address);
      return element.has_value();
    } catch (const std::exception&) {
      RethrowFailedAllocation();
      writer.AppendTombstone(address,
                             {.error = op_->info().AnnotateCurrent(address)});
      return false;
    }
  }

  const IterableOp* op_;
  const uint64_t stream_;
  const int64_t start_;
  SchemaPtr schema_;
  Generator generator_;
  int64_t next_ = 0;
  CallBatcher batcher_;
  std::atomic<bool> ended_ = false;
};

std::unique_ptr<Stage> IterableOp::Open(const OpenArgs& args) const {
  return std::make_unique<IterableStage>(*this, args);
}

}  // namespace
}  // namespace internal

Dataset FromIterable(std::function<Generator()> make_generator,
                     const CallbackOptions& options, const Location& at) {
  return internal::MakeDataset<internal::IterableOp>(
      "FromIterable", at, std::move(make_generator), options);
}

}  // namespace pipeline
