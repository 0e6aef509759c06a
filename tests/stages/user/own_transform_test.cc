// The public Transform, used as a program that has only the installed headers.

#include <algorithm>
#include <atomic>
#include <latch>
#include <stdexcept>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

// A transform made of functions.
class Scripted : public Transform {
 public:
  using Fields = std::function<void(std::vector<Field>&)>;

  Scripted(TransformInfo info, std::function<void(RowBlock&)> apply,
           Fields fields)
      : info_(std::move(info)),
        apply_(std::move(apply)),
        fields_(std::move(fields)) {}

  TransformInfo Info() const override { return info_; }
  void ChangeFields(std::vector<Field>& fields) const override {
    if (fields_) fields_(fields);
  }
  void Apply(RowBlock& rows) const override { apply_(rows); }

 private:
  TransformInfo info_;
  std::function<void(RowBlock&)> apply_;
  Fields fields_;
};

Dataset Script(const Dataset& input, TransformInfo info,
               std::function<void(RowBlock&)> apply,
               Scripted::Fields fields = {}) {
  if (info.type.empty()) info.type = "Scripted";
  return input.Apply(std::make_shared<Scripted>(
      std::move(info), std::move(apply), std::move(fields)));
}

Dataset NumbersBelow(int64_t count) {
  return FromArrays({{"n", Tensor::Of(Iota(count))}});
}

// Gives the number n as n % 4 rows, or n % 2. The i'th has the words "n" and
// "i", and a matrix of n. Every `bad`th number fails once it has written them.
Dataset Expand(const Dataset& input, OutputRows kind, int64_t bad) {
  const auto apply = [=](RowBlock& rows) {
    const ColumnReader in = rows.Read("n");
    const ColumnWriter words = rows.Write("words");
    const ColumnWriter values = rows.Write("values");
    rows.ForEachRow([&](size_t row) {
      const auto n = in.scalar<int64_t>(row);
      for (int64_t i = 0; i < n % (kind == OutputRows::kAny ? 4 : 2); ++i) {
        const size_t out = rows.AddOutput(row);
        const std::string own = std::to_string(n);
        const std::string copy = std::to_string(i);
        const std::vector<std::string_view> both = {own, copy};
        words.Set<std::string_view>(out, both, {2});
        std::ranges::fill(values.Allocate<int64_t>(out, {n % 3, i + 1}), n);
      }
      if (n % bad == bad - 1) throw Error(Code::kDataLoss, "A bad number.");
    });
  };
  return Script(input, {.writes = {"values", "words"}, .rows = kind}, apply,
                [](std::vector<Field>& fields) {
                  fields = {{"words", DType::kText, {2}},
                            FindField(fields, "n"),
                            {"values", DType::kInt64, {-1, -1}}};
                });
}

TEST(OwnTransform, DropsAndRepeatsRowsAroundThoseThatFail) {
  constexpr int64_t kCount = 3000;
  const auto fail_some = [](RowBlock& rows) {
    const ColumnReader in = rows.Read("n");
    rows.ForEachRow([&](size_t row) {
      if (in.scalar<int64_t>(row) % 11 == 0)
        throw Error(Code::kInvalidArgument, "Bad before.");
    });
  };
  const Dataset damaged = Script(NumbersBelow(kCount), {}, fail_some);
  for (const OutputRows kind : {OutputRows::kAtMostOne, OutputRows::kAny}) {
    std::vector<std::string> words;
    std::vector<int64_t> numbers;
    std::vector<int64_t> values;
    for (int64_t n = 0; n < kCount; ++n) {
      if (n % 11 == 0 || n % 7 == 6) continue;
      for (int64_t i = 0; i < n % (kind == OutputRows::kAny ? 4 : 2); ++i) {
        words.insert(words.end(), {std::to_string(n), std::to_string(i)});
        numbers.push_back(n);
        values.insert(values.end(), n % 3 * (i + 1), n);
      }
    }
    const Outcome outcome = RunPass(Expand(damaged, kind, 7).SkipErrors(kCount),
                                    {.executor = SeededExecutor(1)});
    EXPECT_FALSE(outcome.error);
    EXPECT_EQ(outcome.Strings(0), words);
    EXPECT_EQ(outcome.Ints(1), numbers);
    EXPECT_EQ(outcome.Ints(2), values);
    const Outcome none = RunPass(Expand(NumbersBelow(1), kind, 7));
    EXPECT_TRUE(none.elements.empty() && !none.error);
    EXPECT_TRUE(IsError(RunPass(Expand(NumbersBelow(1), kind, 1)).error,
                        Code::kDataLoss,
                        {"record 0", "A bad number. [Scripted, made at",
                         "own_transform_test.cc"}));
  }
}

Dataset DrawNumbers(const Dataset& input, uint64_t seed,
                    const std::string& arguments = "") {
  const auto draw = [](RowBlock& rows) {
    const ColumnWriter out = rows.Write("n");
    rows.ForEachRow([&](size_t row) {
      RowRandom random = rows.Random(row);
      EXPECT_NE(random.Uniform(), random.Uniform());
      out.Set(row, static_cast<int64_t>(random.Below(uint64_t{1} << 40)));
    });
  };
  return Script(input, {.arguments = arguments, .writes = {"n"}, .seed = seed},
                draw);
}

TEST(OwnTransform, DrawsBySeedEpochAndRowAndResumes) {
  const Dataset rows =
      Expand(NumbersBelow(20), OutputRows::kAny, 99).Select({"n"});
  const Dataset drawn = DrawNumbers(rows, 1);
  Loader loader(drawn, {.threads = 3});
  const std::vector<int64_t> first = RunPass(loader).Ints();
  std::vector<int64_t> all = first;
  for (const Outcome& other : {RunPass(loader), RunPass(DrawNumbers(rows, 2)),
                               RunPass(DrawNumbers(drawn, 1))}) {
    std::ranges::copy(other.Ints(), std::back_inserter(all));
  }
  all = Sorted(all);
  EXPECT_EQ(all.size(), 4 * 30);
  EXPECT_EQ(std::ranges::adjacent_find(all), all.end());

  Loader saving(drawn);
  for (auto rest = first.begin(); rest != first.end(); ++rest) {
    Loader resumed(drawn, {.threads = 1});
    resumed.RestoreState(saving.SaveState());
    ASSERT_EQ(RunPass(resumed).Ints(), std::vector(rest, first.end()));
    ASSERT_TRUE(saving.Next());
  }
  for (const Dataset& other : {DrawNumbers(rows, 2), DrawNumbers(rows, 1, "x")})
    EXPECT_TRUE(Fails([&] { Loader(other).RestoreState(saving.SaveState()); },
                      Code::kFailedPrecondition, {"Scripted(seed=1)"}));
}

TEST(OwnTransform, IsFusedProfiledShardedAndCounted) {
  const Dataset drawn = DrawNumbers(NumbersBelow(100), 1);
  Loader loader(drawn.Batch(10));
  EXPECT_EQ(loader.Length(), 10);
  const std::vector<int64_t> whole = RunPass(loader).Ints();
  const OpStats stats = loader.stats().ops.at(1);
  EXPECT_THAT(stats.name, ::testing::StartsWith("Scripted"));
  EXPECT_EQ(stats.records, 100);
  EXPECT_EQ(stats.tasks, 0);
  std::vector<int64_t> shares;
  for (const int rank : {0, 1}) {
    std::ranges::copy(RunPass(drawn.ShuffleGlobal().Shard(rank, 2)).Ints(),
                      std::back_inserter(shares));
  }
  EXPECT_EQ(Sorted(shares), Sorted(whole));
}

TEST(OwnTransform, ReadsAlignedValuesAndFinishedWork) {
  const TempFolder folder;
  WriteRecords(folder / "raw",
               {std::string("\1\0\0\0\0\0\0\0", 8), "", std::string(16, '\0')});
  const auto sum = [](RowBlock& rows) {
    const ColumnReader in = rows.Read("value");
    const ColumnWriter out = rows.Write("value");
    rows.ForEachRow([&](size_t row) {
      const std::span<const int64_t> values = in.flat<int64_t>(row);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(values.data()) % 8, 0);
      out.Set(row, 10 * in.dim(row, 0) + (values.empty() ? 0 : values[0]));
    });
  };
  const auto sums = [&](const Dataset& input) {
    return RunPass(Script(input, {.writes = {"value"}}, sum,
                          [](std::vector<Field>& fields) {
                            fields[0] = {"value", DType::kInt64};
                          }))
        .Ints();
  };
  const Dataset raw = ReadTFRecord(folder / "raw");
  EXPECT_EQ(sums(raw.DecodeRaw("value", DType::kInt64)),
            (std::vector<int64_t>{11, 0, 20}));
  const Dataset bytes = raw.DecodeRaw("value", DType::kUInt8);
  const std::vector<int64_t> of_bytes = {81, 0, 160};
  EXPECT_EQ(sums(bytes.Cast("value", DType::kInt64)), of_bytes);
  EXPECT_EQ(sums(bytes.Cast("value", DType::kInt64).Map(std::identity())),
            of_bytes);
}

TEST(OwnTransform, KeepsStateAndIsStopped) {
  std::atomic<int> made = 0;
  struct Counted {
    explicit Counted(std::atomic<int>* count) { ++*count; }
  };
  std::latch waiting(1);
  const auto wait = [&](RowBlock& rows) {
    rows.WorkerState<Counted>(&made);
    EXPECT_EQ(rows.WorkerState<std::string>("text"), "text");
    const ColumnReader in = rows.Read("n");
    rows.ForEachRow([&](size_t row) {
      if (in.scalar<int64_t>(row) != 4999) return;
      std::latch stopped(1);
      const std::stop_callback wake(rows.stop_token(),
                                    [&] { stopped.count_down(); });
      waiting.count_down();
      stopped.wait();
    });
  };
  RunPass(Script(NumbersBelow(4999), {.costly = true}, wait),
          {.executor = SeededExecutor(0)});
  EXPECT_EQ(made, 1);
  // The first task has one row, and the Loader's end must stop the second.
  const Dataset two = FromArrays({{"n", Tensor::Of<int64_t>({0, 4999}, {2})}});
  Loader loader(Script(two, {.costly = true}, wait), {.threads = 2});
  ASSERT_TRUE(loader.Next());
  waiting.wait();
}

TEST(OwnTransform, RefusesABadDeclarationAtOnce) {
  const auto refuses = [](TransformInfo info, Scripted::Fields fields,
                          const std::string& words) {
    return Fails(
        [&] {
          (void)Script(
              NumbersBelow(1), info, [](RowBlock&) {}, fields);
        },
        Code::kInvalidArgument, {words});
  };
  using Fields = std::vector<Field>;
  EXPECT_TRUE(refuses({.type = "A(b)"}, {}, "a name of its own"));
  EXPECT_TRUE(refuses({.type = "Mix"}, {}, "a name of its own"));
  EXPECT_TRUE(refuses({.writes = {"m"}}, {}, "'m'"));
  EXPECT_TRUE(refuses({.writes = {"n", "n"}}, {}, "twice"));
  EXPECT_TRUE(refuses(
      {}, [](Fields& f) { FindField(f, "m"); }, "'m'"));
  EXPECT_TRUE(refuses(
      {}, [](Fields& f) { f.clear(); }, "no field"));
  EXPECT_TRUE(refuses(
      {}, [](Fields& f) { f[0].shape = {2}; }, "its writes"));
  EXPECT_TRUE(refuses(
      {}, [](Fields& f) { f[0].shape = {-2}; }, "negative"));
  EXPECT_TRUE(refuses(
      {}, [](Fields& f) { f.push_back(Field(f[0])); }, "'n'"));
  EXPECT_TRUE(Fails([] { (void)NumbersBelow(1).Apply(nullptr); },
                    Code::kInvalidArgument, {"null"}));
}

TEST(OwnTransform, AMisuseIsNeverSkipped) {
  using Use = std::function<void(RowBlock&)>;
  const std::vector<std::pair<Use, std::string>> cases = {
      {[](RowBlock&) {}, "wrote no value of 'n'"},
      {[](RowBlock& r) { r.Read("m"); }, "reads 'm'"},
      {[](RowBlock& r) { r.Write("m"); }, "writes 'm'"},
      {[](RowBlock& r) { r.Read("n").scalar<float>(0); }, "for float32"},
      {[](RowBlock& r) { r.Read("n").flat<int64_t>(9); }, "row 9"},
      {[](RowBlock& r) { r.Read("n").dim(0, 0); }, "no axis 0"},
      {[](RowBlock& r) { r.Write("n").Set(0, "text"); }, "for bytes"},
      {[](RowBlock& r) { r.Write("n").Set(9, int64_t{1}); }, "row 9"},
      {[](RowBlock& r) { r.Write("n").Allocate<int64_t>(0, {2}); }, "[2]"},
      {[](RowBlock& r) { r.Write("n").Set<int64_t>(0, {}, {}); }, "0 values"},
      {[](RowBlock& r) { r.AddOutput(0); }, "more often"},
      {[](RowBlock& r) { r.Random(0); }, "no seed"},
      {[](RowBlock& r) { r.ForEachRow([](size_t) {}); }, "within"},
  };
  const auto error_of = [](const Use& use) {
    const auto apply = [&](RowBlock& rows) {
      rows.ForEachRow([&](size_t) { use(rows); });
    };
    return RunPass(
               Script(NumbersBelow(1), {.writes = {"n"}}, apply).SkipErrors(9))
        .error;
  };
  for (const auto& [use, words] : cases) {
    EXPECT_TRUE(
        IsError(error_of(use), Code::kFailedPrecondition, {words, "record 0"}));
  }
  EXPECT_TRUE(
      IsError(error_of([](RowBlock&) { throw std::logic_error("No."); }),
              Code::kUnknown, {"No.", "record 0"}));
}

}  // namespace
}  // namespace pipeline::testing
