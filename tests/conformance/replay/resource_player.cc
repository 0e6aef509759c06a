// Steps on queues and readers.

#include <algorithm>
#include <chrono>
#include <functional>
#include <future>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "pipeline/queue.h"
#include "pipeline/reader.h"
#include "pipeline/resources.h"
#include "tests/conformance/replay/player.h"

namespace pipeline::conformance {
namespace {

// Nothing else runs while a step that blocks waits, so any time proves it.
constexpr std::chrono::milliseconds kBriefly(2);
// Only turns a hang into a failure.
constexpr std::chrono::seconds kPatiently(20);

template <typename Attrs>
Attrs Named(const Json& step) {
  Attrs attrs;
  attrs.container = step.value("container", "");
  attrs.shared_name = step.value("shared_name", "");
  if constexpr (requires { attrs.name; }) attrs.name = step.value("name", "");
  return attrs;
}

template <typename Attrs>
Attrs QueueAttrsOf(const Json& step) {
  auto attrs = Named<Attrs>(step);
  attrs.capacity = step.at("capacity");
  // An unknown rank (null) throws: such a case must be rewritten.
  attrs.shapes = step.at("shapes").get<std::vector<Shape>>();
  return attrs;
}

Queue MakeQueue(const Json& step) {
  std::vector<DType> dtypes;
  for (const Json& name : step.at("types")) {
    dtypes.push_back(ParseDType(name.get<std::string>()));
  }
  const std::string kind = step.at("kind");
  const auto attrs = QueueAttrsOf<QueueAttrs>(step);
  if (kind == "FIFOQueue") return FIFOQueue(dtypes, attrs);
  if (kind == "PaddingFIFOQueue") return PaddingFIFOQueue(dtypes, attrs);
  if (kind == "PriorityQueue") return PriorityQueue(dtypes, attrs);
  return RandomShuffleQueue(
      dtypes, QueueAttrsOf<RandomShuffleQueue::Attrs>(step)
                  .MinAfterDequeue(step.value("min_after_dequeue", 0))
                  .Seed(step.value("seed", int64_t{0}))
                  .Seed2(step.value("seed2", int64_t{0})));
}

Reader MakeReader(const Json& step) {
  const std::string kind = step.at("kind");
  if (kind == "IdentityReader") return IdentityReader(Named<ReaderAttrs>(step));
  if (kind == "WholeFileReader") {
    return WholeFileReader(Named<ReaderAttrs>(step));
  }
  if (kind == "TextLineReader") {
    auto attrs = Named<TextLineReader::Attrs>(step);
    attrs.skip_header_lines = step.value("skip_header_lines", 0);
    return TextLineReader(attrs);
  }
  if (kind == "FixedLengthRecordReader") {
    auto attrs = Named<FixedLengthRecordReader::Attrs>(step);
    attrs.header_bytes = step.value("header_bytes", 0);
    attrs.footer_bytes = step.value("footer_bytes", 0);
    attrs.hop_bytes = step.value("hop_bytes", 0);
    attrs.encoding = ParseCompression(step.value("encoding", ""));
    return FixedLengthRecordReader(step.at("record_bytes").get<int64_t>(),
                                   attrs);
  }
  auto attrs = Named<TFRecordReader::Attrs>(step);
  attrs.compression_type = ParseCompression(step.value("compression_type", ""));
  return TFRecordReader(attrs);
}

template <typename T>
Json GivesScalar(const T& value) {
  return Gives(Tuple{Tensor::Of(value)});
}

Json PlayOnQueue(Queue queue, const Json& step, const Wait& wait) {
  const std::string op = step.at("op");
  if (op == "dequeue") return Gives(queue.Dequeue(wait));
  if (op == "dequeue_many") return Gives(queue.DequeueMany(step.at("n"), wait));
  if (op == "dequeue_up_to")
    return Gives(queue.DequeueUpTo(step.at("n"), wait));
  if (op == "size") return GivesScalar(static_cast<int32_t>(queue.Size()));
  if (op == "is_closed") return GivesScalar(queue.IsClosed());
  if (op == "enqueue") {
    queue.Enqueue(ToTuple(step.at("components")), wait);
  } else if (op == "enqueue_many") {
    queue.EnqueueMany(ToTuple(step.at("components")), wait);
  } else if (op == "close") {
    queue.Close({step.at("cancel_pending_enqueues").get<bool>()}, wait);
  } else {
    throw std::logic_error("Unknown op " + op);
  }
  return Gives();
}

// Handles by name. As in TensorFlow, using one that could not be made fails in
// the same way again.
template <typename Handle>
class Handles {
 public:
  void Make(const std::string& name, const std::function<Handle()>& make) {
    makers_[name] = make;
    handles_.erase(name);
    Get(name);
  }

  Handle Get(const std::string& name) {
    if (!handles_.contains(name)) handles_.emplace(name, makers_.at(name)());
    return handles_.at(name);
  }

 private:
  std::map<std::string, std::function<Handle()>> makers_;
  std::map<std::string, Handle> handles_;
};

class ResourcePlayer : public Player {
 public:
  ~ResourcePlayer() override {
    stop_.request_stop();
    tasks_.clear();
    for (const std::string& name : containers_) ResetContainer(name);
  }

  Json Play(const Json& step) override {
    const std::string op = step.at("op");
    containers_.insert(step.value("container", ""));
    if (op == "create_queue") {
      queues_.Make(step.at("queue"), [step] { return MakeQueue(step); });
      if (step.at("kind") == "RandomShuffleQueue") shuffled_ = true;
      return Gives();
    }
    if (op == "create_reader") {
      readers_.Make(step.at("reader"), [step] { return MakeReader(step); });
      return Gives();
    }
    if (op == "all_dequeued") return {{"multiset", dequeued_}};
    if (step.contains("background")) return Start(step);
    if (op == "await") {
      Task& task = tasks_.at(step.at("task"));
      return Keep(task.op, task.outcome.get());
    }
    const bool blocks = step.at("expect").contains("blocks");
    const Wait wait = {.timeout = blocks ? kBriefly : kPatiently};
    try {
      return step.contains("reader")
                 ? PlayOnReader(step, wait)
                 : Keep(op, PlayOnQueue(QueueOf(step), step, wait));
    } catch (const Error& error) {
      if (error.code() != Code::kDeadlineExceeded) throw;
      return {{"blocks", true}};
    }
  }

 private:
  struct Task {
    std::string op;
    std::future<Json> outcome;
  };

  Queue QueueOf(const Json& step) { return queues_.Get(step.at("queue")); }

  // Returns when the call has ended, or has polled, which only one that waits
  // in the queue's line does.
  Json Start(const Json& step) {
    const auto waits = std::make_shared<std::promise<bool>>();
    std::future<bool> answer = waits->get_future();
    const auto run = [step, waits, queue = QueueOf(step),
                      stop = stop_.get_token()] {
      bool told = false;
      const auto tell = [&](bool pending) {
        if (!std::exchange(told, true)) waits->set_value(pending);
      };
      Json outcome;
      try {
        outcome =
            PlayOnQueue(queue, step, {kPatiently, stop, [&] { tell(true); }});
      } catch (const Error& error) {
        outcome = Fails(error.code());
      }
      tell(false);
      return outcome;
    };
    tasks_[step.at("background")] = {step.at("op"),
                                     std::async(std::launch::async, run)};
    return {{"pending", answer.get()}};
  }

  // A shuffling queue's values are checked all together, by `all_dequeued`.
  Json Keep(const std::string& op, Json outcome) {
    if (!shuffled_ || !op.starts_with("dequeue") || outcome.contains("error")) {
      return outcome;
    }
    Json& outputs = outcome.at("outputs");
    if (op == "dequeue") {
      dequeued_.push_back(outputs);
    } else {
      const int64_t rows = outputs.at(0).at("shape").at(0);
      for (int64_t row = 0; row < rows; ++row) {
        Json& element = dequeued_.emplace_back();
        for (const Json& stack : outputs) element.push_back(Row(stack, row));
      }
    }
    for (Json& tensor : outputs) tensor.erase("values");
    return outcome;
  }

  Json PlayOnReader(const Json& step, const Wait& wait) {
    const std::string op = step.at("op");
    Reader reader = readers_.Get(step.at("reader"));
    if (op == "read" || op == "read_up_to") {
      const std::optional<KeyValue> records =
          op == "read" ? reader.Read(QueueOf(step), wait)
                       : reader.ReadUpTo(QueueOf(step), step.at("n"), wait);
      if (!records) return Gives(std::nullopt);
      return Gives(Tuple{records->key, records->value});
    }
    if (op == "num_records_produced") {
      return GivesScalar(reader.NumRecordsProduced());
    }
    if (op == "num_work_units_completed") {
      return GivesScalar(reader.NumWorkUnitsCompleted());
    }
    if (op == "serialize_state") return GivesScalar(reader.SerializeState());
    if (op == "reset") {
      reader.Reset();
    } else if (op == "restore_state") {
      reader.RestoreState(
          ToTensor(step.at("state")).scalar<std::string_view>());
    } else if (op == "save") {  // These two are not TensorFlow's.
      saved_ = reader.SerializeState();
    } else if (op == "restore_saved") {
      reader.RestoreState(saved_);
    } else {
      throw std::logic_error("Unknown op " + op);
    }
    return Gives();
  }

  Handles<Queue> queues_;
  Handles<Reader> readers_;
  std::set<std::string> containers_;
  std::stop_source stop_;
  std::map<std::string, Task> tasks_;
  bool shuffled_ = false;
  Json dequeued_ = Json::array();
  std::string saved_;
};

}  // namespace

std::unique_ptr<Player> MakeResourcePlayer() {
  return std::make_unique<ResourcePlayer>();
}

}  // namespace pipeline::conformance
