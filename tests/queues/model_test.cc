// Random calls on each kind of queue, compared with a list.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "pipeline/error.h"
#include "pipeline/queue.h"
#include "tests/queues/model_arrays.h"

namespace pipeline::model {
namespace {

enum class Kind : uint8_t { kFifo, kPadding, kShuffle, kPriority };

// "ok", "nothing" or an error's code.
std::string Outcome(const std::function<bool()>& call) {
  try {
    return call() ? "ok" : "nothing";
  } catch (const Error& error) {
    return std::string(CodeName(error.code()));
  }
}

// One random queue and its model. Elements begin with a priority, if the queue
// needs one, and then a serial number.
class Trial {
 public:
  Trial(Kind kind, uint64_t seed)
      : kind_(kind),
        random_(seed),
        has_shapes_(Below(6) > 0),
        has_padding_(kind == Kind::kPadding && Below(3) > 0),
        capacity_(Below(3) == 0 ? -1 : 1 + Below(7)),
        keep_(kind == Kind::kShuffle ? Below(capacity_ < 0 ? 4 : capacity_)
                                     : 0),
        serial_at_(kind == Kind::kPriority ? 1 : 0),
        components_(RandomComponents()),
        queue_(MakeQueue()),
        twin_(MakeQueue()) {}

  void Run(std::map<std::string, int>& outcomes) {
    for (int step = 0; step < 60 && !::testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE(::testing::Message() << "step " << step);
      const int64_t choice = Below(40);
      ++outcomes[choice < 20                ? Put()
                 : choice < 38 || step < 25 ? Take()
                                            : Close()];
      ASSERT_EQ(queue_.Size(), std::ssize(held_));
      ASSERT_EQ(queue_.IsClosed(), closed_);
    }
    queue_.Close({.cancel_pending_enqueues = true});
    twin_.Close({.cancel_pending_enqueues = true});
    while (!held_.empty() && !::testing::Test::HasFailure()) {
      CheckTaken(queue_.Dequeue().value(), std::nullopt, false);
    }
    EXPECT_EQ(queue_.Size(), 0);
  }

 private:
  enum class Form : uint8_t { kTimeout, kStopped, kTry };

  int64_t Below(int64_t bound) {
    return static_cast<int64_t>(random_() % static_cast<uint64_t>(bound));
  }

  Shape RandomShape(bool varies) {
    Shape shape(Below(4) > 0 ? Below(3) : 3 + Below(4));
    for (int64_t& size : shape) {
      size = varies && Below(2) == 0 ? -1 : RandomSize(shape.size());
    }
    return shape;
  }

  int64_t RandomSize(size_t rank) {
    return Below(12) == 0 ? 0 : 1 + Below(rank == 1 ? 20 : (rank < 4 ? 3 : 2));
  }

  std::vector<Component> RandomComponents() {
    std::vector<Component> components(serial_at_ + 1);
    for (int64_t more = 1 + Below(2); more > 0; --more) {
      components.push_back(
          {static_cast<DType>(Below(static_cast<int>(DType::kText) + 1)),
           RandomShape(kind_ == Kind::kPadding)});
    }
    for (Component& component : components) {
      SetPadding(component, has_padding_ ? static_cast<int>(Below(9)) - 4 : 0);
    }
    return components;
  }

  Queue MakeQueue() const {
    std::vector<DType> dtypes;
    std::vector<Scalar> paddings;
    QueueAttrs attrs = {.capacity = capacity_};
    for (size_t i = serial_at_; i < components_.size(); ++i) {
      dtypes.push_back(components_[i].dtype);
      if (has_shapes_) attrs.shapes.push_back(components_[i].shape);
      if (has_padding_) paddings.push_back(components_[i].padding);
    }
    if (kind_ == Kind::kFifo) return FIFOQueue(dtypes, attrs);
    if (kind_ == Kind::kPadding)
      return PaddingFIFOQueue(dtypes, attrs, paddings);
    if (kind_ == Kind::kPriority) return PriorityQueue(dtypes, attrs);
    return RandomShuffleQueue(dtypes, {.capacity = capacity_,
                                       .shapes = attrs.shapes,
                                       .min_after_dequeue = keep_,
                                       .seed = 7});
  }

  std::vector<Shape> RandomElementShapes() {
    std::vector<Shape> shapes;
    for (size_t i = 0; i < components_.size(); ++i) {
      Shape shape = has_shapes_ || i <= serial_at_ ? components_[i].shape
                                                   : RandomShape(false);
      for (int64_t& size : shape) {
        if (size < 0) size = RandomSize(shape.size());
      }
      shapes.push_back(shape);
    }
    return shapes;
  }

  std::string RandomItem(DType dtype) {
    if (dtype == DType::kBool) return BytesOf(Below(2) == 0);
    if (dtype == DType::kText) return std::to_string(Below(1000));
    return BytesOf(random_()).substr(
        0, dtype == DType::kString ? Below(9) : DTypeSize(dtype));
  }

  Item RandomElement(const std::vector<Shape>& shapes) {
    Item element;
    for (size_t i = 0; i < shapes.size(); ++i) {
      element.push_back({shapes[i], {}});
      for (int64_t left = Count(shapes[i]); left > 0; --left) {
        element[i].items.push_back(RandomItem(components_[i].dtype));
      }
    }
    element[0].items = {BytesOf(Below(5) - 2)};
    element[serial_at_].items = {BytesOf(next_serial_++)};
    return element;
  }

  static Wait WaitOf(Form form) {
    if (form == Form::kTimeout) return {.timeout = std::chrono::seconds(0)};
    const std::stop_source source;
    source.request_stop();
    return {.stop = source.get_token()};
  }

  static std::string WouldWait(Form form) {
    if (form == Form::kTry) return "nothing";
    return form == Form::kTimeout ? "DeadlineExceeded" : "Cancelled";
  }

  std::string Put() {
    const auto form = static_cast<Form>(Below(3));
    const bool many = Below(2) == 0;
    const std::vector<Shape> shapes = RandomElementShapes();
    std::vector<Item> elements(many ? Below(5) : 1);
    for (Item& element : elements) element = RandomElement(shapes);
    Tuple tuple;
    for (size_t i = 0; i < shapes.size(); ++i) {
      tuple.push_back(
          ToTensor(components_[i].dtype,
                   many ? Stack(elements, i, shapes[i], "") : elements[0][i]));
    }

    std::string expected = "ok";
    if (Below(12) == 0) {
      expected = "InvalidArgument";
      Spoil(tuple);
    } else if (closed_ && !elements.empty()) {
      expected = "Cancelled";
    } else if (capacity_ >= 0 &&
               std::ssize(held_) + std::ssize(elements) > capacity_) {
      expected = WouldWait(form);
    }
    const std::string outcome = Outcome([&] {
      if (form == Form::kTry) {
        return many ? queue_.TryEnqueueMany(tuple) : queue_.TryEnqueue(tuple);
      }
      many ? queue_.EnqueueMany(tuple, WaitOf(form))
           : queue_.Enqueue(tuple, WaitOf(form));
      return true;
    });
    EXPECT_EQ(outcome, expected) << "enqueue of " << elements.size();
    if (outcome == "ok") {
      held_.insert(held_.end(), elements.begin(), elements.end());
      EXPECT_TRUE(many ? twin_.TryEnqueueMany(tuple) : twin_.TryEnqueue(tuple));
    }
    return "put " + outcome;
  }

  void Spoil(Tuple& tuple) {
    const int64_t how = Below(has_shapes_ ? 3 : 2);
    Shape shape = tuple.back().shape();
    if (how == 0) {
      tuple.pop_back();
    } else if (how == 1) {
      tuple[serial_at_] = Tensor(DType::kInt32, tuple[serial_at_].shape());
    } else {
      shape.push_back(1);
      tuple.back() = tuple.back().Reshape(shape);
    }
  }

  std::string Take() {
    const auto form = static_cast<Form>(Below(3));
    const int64_t call = Below(3);
    const bool many = call > 0;
    const bool up_to = call == 2;
    const int64_t n = many ? Below(6) - (Below(20) == 0 ? 5 : 0) : 1;
    const DequeueOptions options = {.lengths = Below(2) == 0};

    const int64_t free =
        std::max<int64_t>(std::ssize(held_) - (closed_ ? 0 : keep_), 0);
    const bool takes_fewer =
        up_to && free > 0 && (closed_ || form == Form::kTry);
    std::string expected = "ok";
    if (many && (!has_shapes_ || n < 0)) {
      expected = "InvalidArgument";
    } else if (free < n && !takes_fewer) {
      expected = closed_ ? end_ : WouldWait(form);
    }
    std::optional<Tuple> got;
    const std::string outcome = Outcome([&] {
      if (form == Form::kTry) {
        got = !many   ? queue_.TryDequeue()
              : up_to ? queue_.TryDequeueUpTo(n, options)
                      : queue_.TryDequeueMany(n, options);
      } else {
        got = !many   ? queue_.Dequeue(WaitOf(form))
              : up_to ? queue_.DequeueUpTo(n, WaitOf(form), options)
                      : queue_.DequeueMany(n, WaitOf(form), options);
      }
      return got.has_value();
    });
    EXPECT_EQ(outcome, expected) << "dequeue " << call << " of " << n;
    if (got && expected == "ok") {
      CheckTaken(*got, many ? std::optional(std::min(n, free)) : std::nullopt,
                 options.lengths);
    }
    return "take " + outcome;
  }

  // A shuffle's order is that of a twin that saw only the successful calls.
  Item TakeFromModel() {
    auto next = held_.begin();
    const auto number = [](const Item& item) {
      return ToInt64(item[0].items[0]);
    };
    const int64_t twins = twin_.TryDequeue().value()[0].scalar<int64_t>();
    for (auto other = next; other != held_.end(); ++other) {
      if ((kind_ == Kind::kPriority && number(*other) < number(*next)) ||
          (kind_ == Kind::kShuffle && number(*other) == twins)) {
        next = other;
      }
    }
    Item element = *next;
    held_.erase(next);
    return element;
  }

  void CheckTaken(const Tuple& got, std::optional<int64_t> rows, bool lengths) {
    std::vector<Item> elements(rows.value_or(1));
    for (Item& element : elements) element = TakeFromModel();
    Item expected = rows ? Item() : elements[0];
    for (size_t i = 0; rows && i < components_.size(); ++i) {
      expected.push_back(Stack(elements, i, components_[i].shape,
                               components_[i].padding_bytes));
    }
    for (size_t i = 0; rows && lengths && i < components_.size(); ++i) {
      const Shape& shape = components_[i].shape;
      if (std::count(shape.begin(), shape.end(), -1) == 0) continue;
      expected.push_back(Lengths(elements, i, shape));
    }
    Item actual;
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_EQ(got[i].dtype(),
                i < components_.size() ? components_[i].dtype : DType::kInt64);
      actual.push_back(ToArray(got[i]));
    }
    EXPECT_EQ(actual, expected);
  }

  std::string Close() {
    const int64_t how = Below(3);
    const Code code = Below(2) == 0 ? Code::kDataLoss : Code::kAborted;
    const std::string outcome = Outcome([&] {
      how == 2 ? queue_.CloseWithError(std::make_exception_ptr(Error(code, "")))
               : queue_.Close({.cancel_pending_enqueues = how == 1});
      return true;
    });
    EXPECT_EQ(outcome, how == 0 && closed_ ? "Cancelled" : "ok");
    if (how == 2 && end_ == "nothing") end_ = CodeName(code);
    closed_ = true;
    twin_.Close({.cancel_pending_enqueues = true});
    return "close " + outcome;
  }

  Kind kind_;
  std::mt19937_64 random_;
  bool has_shapes_;
  bool has_padding_;
  int64_t capacity_;
  int64_t keep_;
  size_t serial_at_;
  std::vector<Component> components_;
  Queue queue_;
  Queue twin_;

  std::vector<Item> held_;  // In order of arrival.
  int64_t next_serial_ = 0;
  bool closed_ = false;
  std::string end_ = "nothing";  // What a drained queue answers.
};

void CheckAgainstModel(Kind kind) {
  std::map<std::string, int> outcomes;
  for (uint64_t seed = 0; seed < 150 && !::testing::Test::HasFailure();
       ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    Trial(kind, seed).Run(outcomes);
  }
  for (const char* outcome :
       {"put ok", "put nothing", "put Cancelled", "put DeadlineExceeded",
        "put InvalidArgument", "take ok", "take nothing", "take Cancelled",
        "take DeadlineExceeded", "take InvalidArgument", "take DataLoss",
        "close ok", "close Cancelled"}) {
    EXPECT_GE(outcomes[outcome], 10) << "The trials seldom reach " << outcome;
  }
}

TEST(QueueModel, FIFOQueue) { CheckAgainstModel(Kind::kFifo); }
TEST(QueueModel, PaddingFIFOQueue) { CheckAgainstModel(Kind::kPadding); }
TEST(QueueModel, RandomShuffleQueue) { CheckAgainstModel(Kind::kShuffle); }
TEST(QueueModel, PriorityQueue) { CheckAgainstModel(Kind::kPriority); }

}  // namespace
}  // namespace pipeline::model
