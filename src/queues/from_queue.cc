#include <mutex>
#include <utility>

#include "src/base/access.h"
#include "src/base/fail.h"
#include "src/collate/block_writer.h"
#include "src/engine/task_stage.h"
#include "src/queues/queue_resource.h"
#include "src/readers/memory_source.h"

namespace pipeline {
namespace internal {
namespace {

class QueueOp : public MemorySource {
 public:
  QueueOp(OpInfo info, const Queue& queue,
          const std::vector<std::string>& names)
      : MemorySource(std::move(info)), queue_(ResourceOf(queue)) {
    if (names.size() != queue.dtypes().size()) {
      FailArgument("The queue has {} components, but there are {} names.",
                   queue.dtypes().size(), names.size());
    }
    Schema schema;
    for (size_t i = 0; i < names.size(); ++i) {
      schema.push_back({names[i], queue.dtypes()[i],
                        queue.shapes().empty() ? Shape() : queue.shapes()[i]});
    }
    names_ = MakeSchema(std::move(schema));
    if (!queue.shapes().empty()) SetSchema(names_);
    ChangeTraits().source.is_queue = true;
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return Join(*names_, FieldString); }

  QueueResource& queue() const { return *queue_; }
  const std::shared_ptr<QueueResource>& shared_queue() const { return queue_; }
  const SchemaPtr& names() const { return names_; }

 private:
  std::shared_ptr<QueueResource> queue_;
  SchemaPtr names_;
};

// Wakes the driver when the queue has an element, or is closed.
class Watch {
 public:
  Watch(QueueCore& core, Context& context)
      : core_(&core), link_(std::make_shared<Link>()) {
    link_->context = &context;
    request_->dequeues = core.dequeues();  // Or it would end at once.
    request_->on_finish = [link = link_] {
      const std::lock_guard lock(link->mutex);
      link->finished = true;
      if (link->context != nullptr) link->context->Wake();
    };
    core.Start(request_);
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  ~Watch() {
    core_->GiveUp(request_);
    const std::lock_guard lock(link_->mutex);  // A producer may be waking it.
    link_->context = nullptr;
  }

  bool finished() const {
    const std::lock_guard lock(link_->mutex);
    return link_->finished;
  }
  bool drained() const { return request_->result == Request::Result::kClosed; }

 private:
  struct Link {
    std::mutex mutex;
    Context* context = nullptr;
    bool finished = false;
  };

  QueueCore* core_;
  std::shared_ptr<Link> link_;
  RequestPtr request_ = std::make_shared<Request>();
};

class QueueStage : public TaskStage {
 public:
  QueueStage(const QueueOp& op, const OpenArgs& args)
      : TaskStage(args),
        op_(&op),
        stream_(args.order.branch),
        scope_(args.downstream.take_scope),
        given_(args.state.Count("records")),
        schema_(op.schema()) {}

 private:
  std::function<Block()> PlanTask() override {
    constexpr size_t kMaxRows = 64;
    QueueCore& core = op_->queue().core();
    if (drained_ || (watch_ && !watch_->finished())) return nullptr;
    drained_ = watch_ && watch_->drained();
    watch_.reset();
    if (drained_) return Last(core.error());
    Runs runs = core.TryDequeue(1, kMaxRows);
    if (runs.empty()) {
      watch_.emplace(core, context());
      return nullptr;
    }
    if (!schema_) SettleRanks(runs[0]);
    const int64_t first = given_;
    for (const Run& run : runs) NoteTaken(run);
    return [this, first, runs = std::move(runs)]() mutable {
      return Copy(runs, first);
    };
  }

  bool exhausted() const override { return drained_; }

  static std::function<Block()> Last(const std::exception_ptr& error) {
    if (!error) return nullptr;
    return [error] { return Tombstone(error); };
  }

  void NoteTaken(Run run) {
    while (run.size() > 0) {
      context().undelivered().Take(
          op_->AddressOf(given_++, stream_), scope_,
          [queue = op_->shared_queue(), record = run.TakeFront(1)] {
            queue->core().PutBack({record});
          });
    }
  }

  void SettleRanks(const Run& run) {
    Schema schema = *op_->names();
    for (size_t i = 0; i < schema.size(); ++i) {
      schema[i].shape =
          run.block ? (*run.block->schema)[i].shape : run.tuple[i].shape();
    }
    schema_ = MakeSchema(Loosened(std::move(schema)));
  }

  Block Copy(Runs& runs, int64_t first) const {
    BlockWriter writer(schema_, false, context().pool());
    for (Run& run : runs) {
      while (run.size() > 0) {
        const Address address = op_->AddressOf(
            first + static_cast<int64_t>(writer.rows()), stream_);
        try {
          writer.Append({schema_, op_->queue().Single(run.TakeFront(1))},
                        address);
        } catch (const std::exception&) {
          RethrowFailedAllocation();
          writer.AppendTombstone(
              address, {.error = op_->info().AnnotateCurrent(address)});
        }
      }
    }
    Block block = writer.Finish();
    block.cursor = MakeCursor([op = op_, first, stream = stream_](size_t row) {
      StageState state = QueueOp::CursorAfter(first)->SaveAfter(row);
      state.dequeued = std::make_shared<const Address>(
          op->AddressOf(first + static_cast<int64_t>(row), stream));
      return state;
    });
    return block;
  }

  const QueueOp* op_;
  const uint64_t stream_;
  const TakeScopePtr scope_;
  int64_t given_;
  SchemaPtr schema_;
  std::optional<Watch> watch_;
  bool drained_ = false;
};

std::unique_ptr<Stage> QueueOp::Open(const OpenArgs& args) const {
  if (args.resume.rereading) {
    Fail(
        Code::kFailedPrecondition,
        "The state lies inside a window or a callback's results, whose records "
        "would have to be read again, and a queue cannot give them twice.");
  }
  return std::make_unique<QueueStage>(*this, args);
}

}  // namespace
}  // namespace internal

Dataset FromQueue(const Queue& queue, const std::vector<std::string>& names,
                  const Location& at) {
  return internal::MakeDataset<internal::QueueOp>("FromQueue", at, queue,
                                                  names);
}

}  // namespace pipeline
