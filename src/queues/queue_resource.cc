#include "src/queues/queue_resource.h"

#include <utility>

#include "src/base/fail.h"
#include "src/base/system/cores.h"
#include "src/base/system/process.h"
#include "src/data/device_memory.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

constexpr size_t kSpareBytes = size_t{128} << 20;

// Starts no thread unless a batch is large enough to be shared out.
class ExecutorOnDemand final : public Executor {
 public:
  int concurrency() const override { return RecentDefaultThreads(); }
  void Submit(std::function<void()> task) override {
    if (!executor_) executor_ = TbbExecutor(concurrency());
    executor_->Submit(std::move(task));
  }
  bool RunOne() override { return false; }

 private:
  std::shared_ptr<Executor> executor_;
};

void AddPriority(QueueSpec& spec) {
  if (!spec.shapes.empty() || spec.dtypes.empty()) {
    spec.shapes.insert(spec.shapes.begin(), Shape{});
  }
  spec.dtypes.insert(spec.dtypes.begin(), DType::kInt64);
}

// Null without shapes.
SchemaPtr SchemaOf(const QueueSpec& spec) {
  Schema schema;
  for (size_t i = 0; i < spec.shapes.size(); ++i)
    schema.push_back({"", spec.dtypes[i], spec.shapes[i]});
  return schema.empty() ? nullptr : std::make_shared<Schema>(std::move(schema));
}

struct StoppableRequest : Request {
  std::shared_ptr<QueueResource> queue;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

}  // namespace

std::shared_ptr<QueueResource> QueueResource::Get(QueueSpec spec,
                                                  const Location& at) {
  const OpInfo info = OpInfo::Create(spec.TypeName(), at);
  info.Annotating([&] { spec.Check(); });
  if (spec.kind == QueueSpec::Kind::kPriority) AddPriority(spec);
  auto fresh = std::make_shared<QueueResource>(spec, info);
  if (spec.shared_name.empty()) return fresh;
  auto queue = std::static_pointer_cast<QueueResource>(ShareResource(
      {spec.container, spec.shared_name, ResourceKey::Family::kQueue}, fresh));
  if (!queue->spec().Satisfies(spec)) {
    throw SharingConflict(spec.shared_name, queue->spec().ToString(),
                          queue->info(), spec.ToString(), info);
  }
  return queue;
}

QueueResource::QueueResource(QueueSpec spec, OpInfo info)
    : spec_(std::move(spec)),
      info_(std::move(info)),
      schema_(SchemaOf(spec_)),
      pool_(std::make_shared<BufferPool>(kSpareBytes)),
      core_(MakeStore(spec_, schema_), spec_.capacity,
            spec_.min_after_dequeue) {
  for (size_t i = 0; i < spec_.shapes.size(); ++i) {
    paddings_.push_back(Padding::Default((*schema_)[i]));
    if (spec_.padding_values.empty()) continue;
    paddings_[i].value =
        ScalarToTensor(spec_.padding_values[i], spec_.dtypes[i]);
  }
}

void QueueResource::CheckTuple(const Tuple& tuple, size_t leading_axes) const {
  if (tuple.size() != spec_.dtypes.size()) {
    FailArgument("The queue takes {} components, but was given {}.",
                 spec_.dtypes.size(), tuple.size());
  }
  for (size_t i = 0; i < tuple.size(); ++i) {
    RequireHost(tuple[i]);
    if (tuple[i].dtype() != spec_.dtypes[i]) {
      FailArgument("Component {} must be {}, but is {}.", i,
                   DTypeName(spec_.dtypes[i]), DTypeName(tuple[i].dtype()));
    }
    const Shape& shape = tuple[i].shape();
    if (leading_axes > 0 && shape.empty()) {
      FailArgument("Component {} is a scalar, so cannot be cut into elements.",
                   i);
    }
    if (leading_axes > 0 && shape[0] != tuple[0].shape()[0]) {
      FailArgument("Component 0 has {} elements, but component {} has {}.",
                   tuple[0].shape()[0], i, shape[0]);
    }
    const std::span<const int64_t> row = std::span(shape).subspan(leading_axes);
    if (schema_ && !ShapeFits(row, spec_.shapes[i])) {
      FailArgument("Component {} must have the shape {}, but has {}.", i,
                   ShapeString(spec_.shapes[i]),
                   ShapeString({row.begin(), row.end()}));
    }
    if (i == 0 && spec_.kind == QueueSpec::Kind::kPriority && !row.empty()) {
      FailArgument("A priority must be a scalar, but has the shape {}.",
                   ShapeString({row.begin(), row.end()}));
    }
  }
}

Run QueueResource::ElementRun(Tuple&& element) const {
  info_.Annotating([&] { CheckTuple(element, 0); });
  return {.tuple = std::move(element)};
}

Run QueueResource::StackRun(const Tuple& elements) const {
  info_.Annotating([&] { CheckTuple(elements, 1); });
  SchemaPtr schema = schema_;
  if (!schema) {
    Schema own;
    for (const Tensor& stack : elements) {
      own.push_back({"",
                     stack.dtype(),
                     {stack.shape().begin() + 1, stack.shape().end()}});
    }
    schema = std::make_shared<Schema>(std::move(own));
  }
  auto block = std::make_shared<Block>(schema);
  const int64_t rows = elements[0].dim(0);
  block->addresses.resize(rows);
  for (size_t i = 0; i < elements.size() && rows > 0; ++i) {
    const Tensor& stack = elements[i];
    ColumnBuilder column((*schema)[i], rows);
    column.SetStrided(stack.data(),
                      static_cast<ptrdiff_t>(stack.byte_size()) / rows,
                      std::span(stack.shape()).subspan(1));
    column.Keep(stack.owner());
    block->columns[i] = column.Finish();
  }
  return Run::Of(std::move(block));
}

Backend& QueueResource::BackendFor(const Device& device) {
  if (!device.is_cuda()) return CpuBackend();
  std::unique_lock lock(ProcessMutex());
  if (!gpus_.contains(device.index())) {
    lock.unlock();
    std::shared_ptr<Backend> made = MakeCudaBackend(device);
    lock.lock();
    gpus_.try_emplace(device.index(), std::move(made));
  }
  return *gpus_[device.index()];
}

void QueueResource::CheckDequeueMany(int64_t n, const DequeueOptions& options) {
  info_.Annotating([&] {
    if (!schema_) {
      FailArgument(
          "A queue without shapes gives its elements only one at a time.");
    }
    if (n < 0) FailArgument("Cannot dequeue {} elements.", n);
    BackendFor(options.device);
  });
}

Tuple QueueResource::Single(Run&& run) {
  if (!run.block) return std::move(run.tuple);
  try {
    Tuple tuple;
    for (size_t i = 0; i < run.block->columns.size(); ++i)
      tuple.push_back(run.block->view(i).ToTensor(run.begin));
    return tuple;
  } catch (const std::exception&) {
    core_.PutBack({std::move(run)});
    throw;
  }
}

Tuple QueueResource::Stack(Runs runs, const DequeueOptions& options) {
  try {
    const size_t rows = CountRows(runs);
    ExecutorOnDemand executor;
    const FillContext context = {BackendFor(options.device), *pool_, &executor};
    Tuple batch;
    Tuple lengths;
    double bytes = 0;
    const auto name_row = [](size_t row) {
      return fmt::format("the batch's element {}", row);
    };
    for (size_t i = 0; i < paddings_.size(); ++i) {
      const Column column = ViewField(runs, (*schema_)[i], i);
      const FieldFill fill({(*schema_)[i], column}, rows, paddings_[i]);
      batch.push_back(info_.Annotating([&] {
        bytes =
            fill.CheckedBytes(bytes, rows, options.max_batch_bytes, name_row);
        return fill.Values(rows, context).Finish();
      }));
      if (options.lengths && VariableAxes((*schema_)[i]) > 0) {
        lengths.push_back(fill.Lengths(rows));
      }
    }
    for (Tensor& sizes : lengths) {
      if (options.device.is_cuda())
        sizes = context.backend.Upload(sizes, *pool_, nullptr);
    }
    batch.insert(batch.end(), lengths.begin(), lengths.end());
    return batch;
  } catch (const std::exception&) {
    core_.PutBack(std::move(runs));
    throw;
  }
}

// With an error, since its producers are cut off and this is not the data's
// end.
void QueueResource::OnReset() {
  if (core_.closed()) return;
  core_.Cancel(std::make_exception_ptr(info_.Annotate(
      Error(Code::kCancelled, "The queue's container was reset."))));
}

void QueueResource::ThrowIfClosed(const Request& request) const {
  if (request.result != Request::Result::kClosed) return;
  if (request.kind == Request::Kind::kDequeue ||
      request.kind == Request::Kind::kWatch) {
    if (const std::exception_ptr error = core_.error()) {
      std::rethrow_exception(error);
    }
    return;
  }
  throw info_.Annotate(Error(
      Code::kCancelled,
      request.entered == 0
          ? "The queue is closed."
          : fmt::format("The queue was closed after {} of {} elements entered.",
                        request.entered,
                        request.entered + request.run.size())));
}

void StartStoppable(std::shared_ptr<QueueResource> queue, Request&& wanted,
                    const std::stop_token& stop,
                    std::function<void(RequestPtr)> on_finish) {
  const auto request = std::make_shared<StoppableRequest>();
  static_cast<Request&>(*request) = std::move(wanted);
  request->queue = std::move(queue);
  request->on_finish = [request, finish = std::move(on_finish)] {
    finish(request);
  };
  request->on_stop.emplace(stop, [weak = std::weak_ptr(request)] {
    if (const auto alive = weak.lock()) alive->queue->core().GiveUp(alive);
  });
  request->queue->core().Start(request);
  // If the stop came before Start(), the callback found nothing to cancel.
  if (stop.stop_requested()) request->queue->core().GiveUp(request);
}

}  // namespace pipeline::internal
