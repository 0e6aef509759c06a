// What the engine promises to a Transform, tried with transforms of our own.

#include <atomic>
#include <condition_variable>
#include <latch>
#include <mutex>
#include <thread>

#include "src/data/column_builder.h"
#include "src/engine/transform_op.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using internal::Block;
using internal::Declaration;
using internal::MakeTransform;
using internal::Shown;
using internal::TransformContext;
using internal::TransformSetup;

Dataset CountTo(int64_t count) {
  return FromArrays({{"n", Tensor::Of(Iota(count))}});
}

// Gives the number n as n % 4 rows: 10n, 10n + 1 and so on. `bad` fails.
class SpreadTransform final : public internal::Transform {
 public:
  static constexpr const char* kType = "Spread";

  struct Arguments {
    int64_t bad = -1;

    void Visit(auto& arg) { arg("bad", bad); }
  };

  static void Declare(const Arguments& /*args*/, Declaration& op) {
    op.rows = internal::RowMapping::kOneToMany;
  }

  SpreadTransform(const Arguments& args, TransformSetup& /*setup*/)
      : bad_(args.bad) {}

  void Apply(Block& block, TransformContext& context) const override {
    std::vector<uint32_t> counts(block.rows());
    std::vector<int64_t> values;
    context.ForEachRow(block, [&](size_t row) {
      const auto n = block.view(0).value<int64_t>(row);
      if (n == bad_) throw Error(Code::kDataLoss, "A bad number.");
      counts[row] = n % 4;
      for (int64_t i = 0; i < n % 4; ++i) values.push_back(10 * n + i);
    });
    context.RepeatRows(block, counts);
    internal::ColumnBuilder out(fields()[0], block.rows(), &context.pool());
    const int64_t* next = values.data();
    context.ForEachRow(block, [&](size_t row) { out.Copy(row, next++, {}); });
    block.columns[0] = out.Finish();
  }

 private:
  int64_t bad_;
};

Dataset Spread(const Dataset& input, int64_t bad = -1) {
  return MakeTransform<SpreadTransform>(input, {bad}, Location::Current());
}

std::vector<int64_t> SpreadByHand(const std::vector<int64_t>& numbers) {
  std::vector<int64_t> values;
  for (const int64_t n : numbers) {
    for (int64_t i = 0; i < n % 4; ++i) values.push_back(10 * n + i);
  }
  return values;
}

TEST(Transform, GivesAnyNumberOfRowsForEachInOrder) {
  const Dataset shuffled = CountTo(20'000).Shuffle(300);
  const auto expected = SpreadByHand(RunPass(shuffled).Ints());
  for (uint64_t seed = 0; seed < 3; ++seed) {
    const LoaderOptions options = {.executor = SeededExecutor(seed)};
    EXPECT_EQ(RunPass(Spread(shuffled).Batch(7), options).Ints(), expected);
  }
}

TEST(Transform, ResumesAmongTheRowsOfOneRecord) {
  const Dataset numbers = CountTo(23);
  for (const Dataset& dataset :
       {Spread(numbers), Spread(numbers.Shuffle(5)), Spread(numbers).Shuffle(5),
        Spread(Spread(numbers)), Spread(numbers, 6).SkipErrors(1),
        Spread(numbers.Cast("n", DType::kInt32).Cast("n", DType::kInt64))}) {
    const std::vector<int64_t> whole = RunPass(dataset).Ints();
    ASSERT_GT(whole.size(), 23);
    Loader loader(dataset);
    for (auto rest = whole.begin(); rest != whole.end(); ++rest) {
      Loader resumed(dataset);
      resumed.RestoreState(loader.SaveState());
      ASSERT_EQ(RunPass(resumed).Ints(), std::vector(rest, whole.end()));
      ASSERT_TRUE(loader.Next());
    }
  }
}

TEST(Transform, OtherRanksFinishTheTripOfARecordThatIsPartlyGiven) {
  const Dataset numbers =
      FromArrays({{"n", Tensor::Of(std::vector<int64_t>{3, 7, 11, 15})}});
  std::vector<int64_t> given;
  const auto run = [&](Loader& loader, int rows) {
    for (int i = 0; i < rows; ++i)
      given.push_back(loader.Next().value()["n"].scalar<int64_t>());
  };
  std::vector<std::string> states;
  for (const int rank : {0, 1}) {
    Loader loader(Spread(numbers.Shard(rank, 2).Repeat()));
    run(loader, 7);  // One row of the second trip.
    states.push_back(loader.SaveState());
  }
  Loader alone(Spread(numbers.Shard(0, 1).Repeat()));
  alone.RestoreStates(states);
  run(alone, 10);
  EXPECT_EQ(Sorted(given), Sorted(SpreadByHand({3, 7, 11, 15, 3, 7, 11, 15})));
}

TEST(Transform, GivesEachCopyARandomNumberOfItsOwn) {
  const Dataset drawn =
      Spread(CountTo(40)).RandomMap([](const Element&, uint64_t random) {
        return Element({{"n", Tensor::Of(static_cast<int64_t>(random))}});
      });
  const std::vector<int64_t> numbers = Sorted(RunPass(drawn).Ints());
  EXPECT_EQ(numbers.size(), 60);
  EXPECT_EQ(std::ranges::adjacent_find(numbers), numbers.end());
}

TEST(Transform, FailsARowInItsPlace) {
  const Outcome outcome = RunPass(Spread(CountTo(10), 6));
  EXPECT_EQ(outcome.Ints(), SpreadByHand(Iota(6)));
  EXPECT_TRUE(IsError(outcome.error, Code::kDataLoss,
                      {"record 6", "A bad number. [Spread, made at"}));
}

// Runs a function on each block.
class ProbeTransform final : public internal::Transform {
 public:
  static constexpr const char* kType = "Probe";

  using Arguments = std::function<void(Block&, TransformContext&)>;

  static std::string Describe(const Arguments& /*probe*/) { return ""; }
  static void Declare(const Arguments& /*probe*/, Declaration& op) {
    op.costly = true;
  }

  ProbeTransform(Arguments probe, TransformSetup& /*setup*/)
      : probe_(std::move(probe)) {}

  void Apply(Block& block, TransformContext& context) const override {
    probe_(block, context);
  }

 private:
  Arguments probe_;
};

Dataset Probe(const Dataset& input, ProbeTransform::Arguments probe) {
  return MakeTransform<ProbeTransform>(input, std::move(probe), {});
}

TEST(Transform, ReusesAWorkersStateAndNeverSharesIt) {
  constexpr int kThreads = 3;
  std::atomic<int> made = 0;
  std::atomic<int> calls = 0;
  struct State {
    explicit State(std::atomic<int>* count) { ++*count; }
    std::atomic<int> users = 0;
  };
  const auto use = [&](Block& /*block*/, TransformContext& context) {
    auto& state = context.WorkerState<State>(&made);
    EXPECT_EQ(++state.users, 1);
    std::this_thread::yield();
    --state.users;
    ++calls;
  };
  EXPECT_EQ(RunPass(Probe(CountTo(5000), use), {.threads = kThreads}).Ints(),
            Iota(5000));
  EXPECT_GT(calls, 50);
  EXPECT_THAT(made.load(),
              ::testing::AllOf(::testing::Ge(1), ::testing::Le(kThreads + 1)));
}

TEST(Transform, IsStoppedWhenItsPassIsAbandoned) {
  std::latch waiting(1);
  std::atomic<int> rows_after_stop = 0;
  const auto wait = [&](Block& block, TransformContext& context) {
    context.ForEachRow(block, [&](size_t row) {
      const auto n = block.view(0).value<int64_t>(row);
      if (n > 1) ++rows_after_stop;
      if (n != 1) return;
      waiting.count_down();
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait(lock, context.stop_token(),
                                         [] { return false; });
    });
  };
  {
    // The first task has one row, and the second the rest.
    Loader loader(Probe(CountTo(10), wait), {.threads = 2});
    ASSERT_TRUE(loader.Next());
    waiting.wait();
  }
  EXPECT_EQ(rows_after_stop, 0);
}

struct ManyArguments {
  std::vector<std::string> fields;
  uint64_t seed = 7;
  bool flag = false;
  std::string to;
  std::optional<DType> dtype;
  std::vector<double> mean;
  int64_t limit = 0;

  void Visit(auto& arg) {
    arg("fields", fields, Shown::kValueOnly);
    arg("seed", seed);
    arg("flag", flag);
    arg("to", to);
    arg("dtype", dtype);
    arg("mean", mean);
    arg("limit", limit, Shown::kNever);
  }
};

TEST(Arguments, AreReadFromACallAndWrittenAsText) {
  using List = internal::Value::List;
  const auto describe = [](internal::Value::Dict given) {
    const internal::Call call = {"many", {}, std::move(given), {}};
    internal::CallReader reader(call);
    const auto arguments = internal::ReadArguments<ManyArguments>(reader);
    reader.CheckAllRead();
    return internal::DescribeArguments(arguments);
  };
  EXPECT_EQ(describe({{"seed", {}}}), "seed=7, mean=[]");
  EXPECT_EQ(describe({{"limit", {int64_t{5}}},
                      {"mean", {List{{0.5}, {2.0}}}},
                      {"dtype", {"int8"}},
                      {"to", {"c"}},
                      {"flag", {true}},
                      {"seed", {UINT64_MAX}},
                      {"fields", {List{{"a"}, {"b"}}}}}),
            "'a', 'b', seed=18446744073709551615, flag, to='c', dtype=int8, "
            "mean=[0.5, 2]");
  EXPECT_TRUE(Fails(
      [&] {
        describe({{"sede", {int64_t{1}}}});
      },
      Code::kInternal, {"many has no argument 'sede'"}));
}

}  // namespace
}  // namespace pipeline::testing
