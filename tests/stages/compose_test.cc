// Callbacks, sources in memory, and the stages that choose and order rows.

#include <cmath>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;
using Elements = std::vector<Element>;

Dataset Ids(int64_t count, int64_t first = 0) {
  std::vector<int64_t> ids = Iota(count);
  for (int64_t& id : ids) id += first;
  return FromArrays({{"id", Tensor::Of(ids)}});
}

int64_t Id(const Element& record) { return record["id"].scalar<int64_t>(); }
Element WithId(int64_t id) { return {{"id", Tensor::Of(id)}}; }

Dataset Counting(int64_t count) {
  return FromIterable([count] {
    return [count, next = int64_t{0}]() mutable {
      return next < count ? std::optional(WithId(next++)) : std::nullopt;
    };
  });
}

// The ids of a pass, once it has been shown to resume from every position.
std::vector<int64_t> Resumable(const Dataset& dataset,
                               LoaderOptions options = {}) {
  const Outcome whole = RunPass(dataset, options);
  EXPECT_FALSE(whole.error) << whole.error->what();
  std::vector<Tuple> pieced;
  Loader loader(dataset, options);
  while (const std::optional<Element> element = loader.Next()) {
    pieced.push_back(element->tensors());
    const std::string state = loader.SaveState();
    options.executor = SeededExecutor(pieced.size());
    loader = Loader(dataset, options);
    loader.RestoreState(state);
  }
  EXPECT_TRUE(pieced == whole.elements);
  EXPECT_EQ(loader.Length().value_or(whole.elements.size()),
            whole.elements.size());
  return whole.Ints();
}

TEST(Callbacks, ReplaceRecordsInOrder) {
  const auto copies = [](const Element& record) {
    return Elements(Id(record) % 3, record);
  };
  const auto sums = [](const Elements& group) {
    int64_t sum = 0;
    for (const Element& record : group) sum += Id(record);
    return Elements{WithId(std::ssize(group)), WithId(sum)};
  };
  for (const int concurrency : {1, 3}) {
    const CallbackOptions options = {.concurrency = concurrency};
    EXPECT_THAT(
        Resumable(
            Ids(4)
                .Map([](const Element& r) { return WithId(-Id(r)); }, options)
                .Batch(3)),
        ElementsAre(0, -1, -2, -3));
    EXPECT_THAT(Resumable(Counting(6).FlatMap(copies, options)),
                ElementsAre(1, 2, 2, 4, 5, 5));
    EXPECT_THAT(Resumable(Ids(9).Filter(
                    [](const Element& r) { return Id(r) % 4 == 1; }, options)),
                ElementsAre(1, 5));
    EXPECT_THAT(Resumable(Counting(7).MapMany(sums, 3, options)),
                ElementsAre(3, 3, 3, 12, 1, 6));
    EXPECT_EQ(
        Sorted(Resumable(Ids(30).FlatMap(copies, options).Shuffle(7).Batch(2))),
        RunPass(Ids(30).FlatMap(copies)).Ints());
  }
}

TEST(Callbacks, RandomNumbersDifferByRecordRepetitionAndEpoch) {
  const auto draw = [](const Element&, uint64_t random) {
    return WithId(static_cast<int64_t>(random));
  };
  for (const Dataset& dataset :
       {Ids(5).RandomMap(draw).Repeat(2), Ids(5).Repeat(2).RandomMap(draw)}) {
    std::vector<int64_t> numbers = Resumable(dataset);
    Loader loader(dataset);
    loader.SetEpoch(1);
    for (const int64_t number : RunPass(loader).Ints())
      numbers.push_back(number);
    EXPECT_EQ(std::set(numbers.begin(), numbers.end()).size(), 20);
  }
}

TEST(Callbacks, AnExceptionArrivesAsItselfAfterTheGoodRecords) {
  const auto fail = [](Element record) {
    if (Id(record) == 600) throw std::out_of_range("mine");
    return record;
  };
  Loader loader(Counting(5000)
                    .Map(fail, {.concurrency = 4})
                    .SkipErrors(9)
                    .Shuffle(250)
                    .Batch(64));
  int64_t records = 0;
  EXPECT_THROW(for (Element& batch
                    : loader) records += batch["id"].size(),
               std::out_of_range);
  EXPECT_EQ(records, 600);
}

TEST(Callbacks, ResultsMustAgreeAndLaterMistakesAreReported) {
  const auto fickle = [](const Element& r) {
    return Id(r) < 2 ? r : Element{{"id", Tensor::Of(0.5)}};
  };
  const Outcome outcome = RunPass(Ids(4).Map(fickle).Batch(4));
  EXPECT_THAT(outcome.Ints(), ElementsAre(0, 1));
  EXPECT_TRUE(IsError(outcome.error, Code::kInvalidArgument,
                      {"record 2", "int64", "float64"}));
  const Dataset declared =
      Ids(3).Map(fickle, {.fields = {{"id", DType::kFloat32}}});
  EXPECT_EQ(RunPass(declared.Batch(3)).elements.at(0)[0],
            Tensor::Of(FloatList{0, 1, 0.5}));
  EXPECT_TRUE(
      Fails([&] { return declared.Select({"x"}); }, Code::kInvalidArgument));
  EXPECT_TRUE(IsError(
      RunPass(Ids(2).Map(fickle).Select({"x"}).SkipErrors(9).Batch(2)).error,
      Code::kInvalidArgument, {"no field 'x'", "[Select"}));
}

// As Python does: it waits without its lock, and calls Next() with it.
TEST(Callbacks, TheEndOfAPassWaitsForNoCallback) {
  std::mutex lock;
  const CallbackOptions locked = {
      .around = [&](const std::function<void()>& calls) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        const std::lock_guard held(lock);
        calls();
      }};
  Loader loader(
      Ids(9000).Map([](Element record) { return record; }, locked).Take(3));
  for (const bool more : {true, true, true, false}) {
    ASSERT_TRUE(loader.WaitFor(std::chrono::minutes(1)));
    const std::lock_guard held(lock);
    EXPECT_EQ(loader.Next().has_value(), more);
  }
}

TEST(Callbacks, AWaitForTheirLockCountsOnlyInThePassUnderWay) {
  using Time = std::chrono::steady_clock::time_point;
  Loader loader(Ids(3));
  loader.CountWait(Time::min(), Time::max());
  EXPECT_EQ(loader.stats().wait_seconds, 0);
  loader.StartPass();
  loader.CountWait(Time::max(), Time::min());
  EXPECT_EQ(loader.stats().wait_seconds, 0);
  loader.CountWait(Time::min(), Time::max());
  const LoaderStats stats = loader.stats();
  EXPECT_GT(stats.wait_seconds, 0);
  EXPECT_NEAR(stats.wait_seconds, stats.loop_seconds, 1e-9);
}

TEST(Sources, AQueueFeedsALoaderUntilItsError) {
  PaddingFIFOQueue queue({DType::kInt64});
  Loader loader(FromQueue(queue, {"x"}).Batch(2));
  queue.Enqueue({Tensor::Of(Int64List{1})});
  EXPECT_FALSE(loader.WaitFor(std::chrono::milliseconds(20)));
  queue.EnqueueMany({Tensor::Of(Int64List{2, 3, 4, 5}, {2, 2})});
  EXPECT_EQ(loader.Next().value()["x"],
            Tensor::Of(Int64List{1, 0, 2, 3}, {2, 2}));
  queue.CloseWithError(std::make_exception_ptr(std::out_of_range("mine")));
  EXPECT_EQ(loader.Next().value()["x"].size(), 2);
  EXPECT_THROW(loader.Next(), std::out_of_range);
}

TEST(Order, TakeSkipRepeatAndConcatenate) {
  EXPECT_THAT(Resumable(Ids(9).Skip(2).Take(3)), ElementsAre(2, 3, 4));
  EXPECT_THAT(Resumable(Counting(2).Repeat().Take(5)),
              ElementsAre(0, 1, 0, 1, 0));
  EXPECT_THAT(Resumable(Concatenate({Ids(2), Ids(0), Counting(1), Ids(1, 7)})
                            .Batch(3)
                            .Repeat(2)),
              ElementsAre(0, 1, 0, 7, 0, 1, 0, 7));
  EXPECT_THAT(Resumable(Ids(3).Skip(5)), ElementsAre());
  const std::vector<int64_t> twice = Resumable(Ids(20).Shuffle(20).Repeat(2));
  EXPECT_FALSE(
      std::equal(twice.begin(), twice.begin() + 20, twice.begin() + 20));
  EXPECT_EQ(Sorted(Resumable(Ids(50).Take(10).Shuffle(4))), Iota(10));
  EXPECT_TRUE(Fails(
      [] {
        return Concatenate({Ids(1), Ids(1).Rename({{"id", "x"}})});
      },
      Code::kInvalidArgument, {"'id'", "'x'"}));
}

TEST(Order, AnEmptyFileRepeatedForEverIsAnError) {
  const TempFolder folder;
  WriteFile(folder / "empty", "");
  const Dataset empty = ReadTFRecord(folder / "empty");
  EXPECT_TRUE(IsError(RunPass(empty.Repeat()).error, Code::kFailedPrecondition,
                      {"/empty"}));
  EXPECT_TRUE(IsError(RunPass(empty, {.steps = 2}).error,
                      Code::kFailedPrecondition, {"/empty"}));
}

TEST(Order, AFileThatIsLeftInMidReadIsRetiredSafely) {
  const TempFolder folder;
  const Dataset files =
      ReadTFRecord(WriteTokenShards(folder / "d", {1500, 1500}, 300))
          .ParseExample(TokenFeatures());
  EXPECT_EQ(RunPass(files.Take(2).Repeat(30), {.executor = ThreadExecutor(4)})
                .Ints()
                .size(),
            60);
}

TEST(Order, SplitsStayDisjointInEveryEpoch) {
  const std::vector<Dataset> parts = Ids(1000).Shuffle(100).Split({0.8, 0.2});
  Loader train(parts[0].Batch(50));
  const std::vector<int64_t> held_out = Sorted(Resumable(parts[1].Batch(50)));
  EXPECT_NEAR(held_out.size(), 200, 40);
  for (int epoch = 0; epoch < 5; ++epoch) {
    std::vector<int64_t> all = RunPass(train).Ints();
    all.insert(all.end(), held_out.begin(), held_out.end());
    EXPECT_EQ(Sorted(all), Iota(1000));
  }
  EXPECT_NEAR(RunPass(parts[1].Split({0.8, 0.2})[0]).elements.size(), 160, 40);
  EXPECT_TRUE(Fails(
      [] {
        return Ids(9).Batch(2).Split({1, 1});
      },
      Code::kInvalidArgument, {"Batch"}));
  EXPECT_TRUE(Fails(
      [] {
        return Ids(9).Split({2, -1});
      },
      Code::kInvalidArgument, {"weights"}));
}

TEST(Order, MixDrawsByWeightAndLosesNothing) {
  EXPECT_EQ(Sorted(Resumable(Mix({Counting(10), Ids(40, 10).Shuffle(8)}, {3, 1},
                                 {.until = Until::kAll}))),
            Iota(50));
  const Outcome first = RunPass(Mix({Ids(3000), Ids(3000, 3000)}, {3, 1},
                                    {.until = Until::kFirst, .source = "from"})
                                    .Batch(100));
  const std::vector<int64_t> ids = first.Ints();
  const std::vector<int64_t> sources = first.Ints(1);
  EXPECT_EQ(std::count(sources.begin(), sources.end(), 0), 3000);
  EXPECT_NEAR(ids.size(), 4000, 150);
  for (size_t i = 0; i < ids.size(); ++i) ASSERT_EQ(sources[i], ids[i] / 3000);
}

TEST(Order, MixKeepsItsWeightsAndCountsItsInputs) {
  const Dataset mixed = Mix({Ids(300).Shuffle(50), Ids(20, 300).Shuffle(8)},
                            {1, 1}, {.names = {"large", "small"}});
  const std::vector<int64_t> ids = Resumable(mixed.Batch(40));
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 320);
  Loader loader(mixed);
  EXPECT_EQ(RunPass(loader).Ints(), ids);
  const std::vector<MixInputStats> inputs = loader.stats().ops.back().mixed;
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_EQ(inputs[0].records, 300);
  EXPECT_EQ(inputs[1].name, "small");
  EXPECT_NEAR(inputs[1].share, 0.5, 0.08);
  EXPECT_EQ(inputs[1].repeats, (inputs[1].records - 1) / 20);
}

// Each id is there `length` times.
Dataset Sequences(int64_t count, int64_t first, int64_t length) {
  std::vector<int64_t> ids;
  for (int64_t id = first; id < first + count; ++id)
    ids.insert(ids.end(), length, id);
  return FromArrays({{"ids", Tensor::Of(ids, {count, length})}});
}

TEST(Order, MixByLengthGivesSharesOfTokens) {
  const Dataset mixed = Mix({Sequences(200, 0, 2), Sequences(9, 200, 40)},
                            {1, 1}, {.until = Until::kFirst, .by = "ids"});
  Loader loader(mixed.Pack({"ids"}, 8, PackSplit::kYes));
  EXPECT_FALSE(loader.Length());
  const int64_t rows = loader.Count();
  EXPECT_EQ(loader.Length(), rows);
  const std::vector<int64_t> ids = RunPass(loader).Ints();
  EXPECT_EQ(std::ssize(ids), 8 * rows);
  EXPECT_EQ(std::ranges::count_if(ids, [](int64_t id) { return id >= 200; }),
            360);
  EXPECT_NEAR(ids.size(), 720, 8);
}

TEST(Order, AMixChangesAtACheckpointIfThatIsAllowed) {
  const Dataset first = Ids(60).Shuffle(9);
  const Dataset second = Ids(60, 60);
  const MixOptions all = {.until = Until::kAll};
  Loader saved(Mix({first, second}, {1, 1}, all).Shuffle(16).Batch(4));
  saved.StartPass();
  std::vector<int64_t> ids;
  for (int step = 0; step < 5; ++step) {
    const Tensor batch = saved.Next().value_or(WithId(-1))["id"];
    ids.insert(ids.end(), batch.flat<int64_t>().begin(),
               batch.flat<int64_t>().end());
  }
  Loader loader(
      Mix({Ids(30, 120), second, first}, {1, 5, 2}, all).Shuffle(16).Batch(3));
  EXPECT_TRUE(Fails([&] { loader.RestoreState(saved.SaveState()); },
                    Code::kFailedPrecondition,
                    {"{.inputs = true, .batch = true}"}));
  loader.RestoreState(saved.SaveState(), {.inputs = true, .batch = true});
  for (const int64_t id : RunPass(loader).Ints()) ids.push_back(id);
  EXPECT_EQ(ids.size(), 150);
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 150);
}

TEST(Order, SplitFollowsTheRecordUnlessToldOtherwise) {
  const auto held_out = [](int64_t first, const SplitOptions& options) {
    std::vector<int64_t> ids =
        RunPass(Ids(500 - first, first).Split({9, 1}, options)[1]).Ints();
    std::erase(ids, 0);
    return ids;
  };
  EXPECT_EQ(held_out(0, {}), held_out(1, {}));
  EXPECT_EQ(held_out(0, {.by = "id"}), held_out(1, {.by = "id"}));
  EXPECT_NE(held_out(0, {.by = kPosition}), held_out(1, {.by = kPosition}));
  EXPECT_TRUE(Fails([] { return Ids(9).Shuffle(4).Skip(2); },
                    Code::kInvalidArgument, {"split"}));
}

TEST(Order, PeekMovesNothing) {
  Loader loader(Ids(10).Shard(1, 2).Shuffle(10));
  EXPECT_EQ(loader.sharding().world, 2);
  for (int epoch = 0; epoch < 2; ++epoch) {
    std::optional<Element> peeked = loader.Peek();
    EXPECT_EQ(loader.epoch(), epoch);
    for (const Element& record : loader) {
      ASSERT_TRUE(peeked);
      EXPECT_EQ(Id(peeked.value_or(WithId(-1))), Id(record));
      peeked = loader.Peek();
    }
  }
  EXPECT_FALSE(Loader(Ids(3).Take(0)).Peek());
}

TEST(Native, ARowMaskKeepsItsRoleUnderAnotherName) {
  const Dataset batches =
      Ids(5).Batch(2, {.valid = "valid"}).Rename({{"valid", "real"}});
  EXPECT_THAT(batches.roles(),
              ElementsAre(::testing::Pair("real", FieldRole::kRowMask)));
}

TEST(Order, StepsCutPassesFromConsecutiveEpochs) {
  const Dataset dataset = Ids(10).Shuffle(10).Batch(2);
  Loader plain(dataset);
  Loader stepped(dataset, {.steps = 3});
  std::vector<int64_t> expected;
  std::vector<int64_t> got;
  for (int pass = 0; pass < 5; ++pass) {
    stepped.SetEpoch(pass);
    for (const int64_t id : RunPass(stepped).Ints()) got.push_back(id);
    for (const int64_t id : RunPass(plain).Ints()) expected.push_back(id);
  }
  expected.resize(30);
  EXPECT_EQ(got, expected);
  expected.resize(24);
  EXPECT_EQ(Resumable(dataset, {.steps = 12}), expected);
}

TEST(Native, StagesReshapeRecords) {
  const TempFolder folder;
  const Dataset records = ReadTFRecord(WriteTokenShards(folder / "d", {60}))
                              .ParseExample(TokenFeatures());
  std::vector<int64_t> expected = Iota(60);
  std::erase_if(expected, [](int64_t id) {
    return TokensOf(id, 20).size() < 3 || TokensOf(id, 20).size() > 6;
  });
  const Dataset kept = records.FilterLength("tokens", {.min = 3, .max = 6});
  EXPECT_EQ(Resumable(kept), expected);
  Loader loader(kept.Truncate({"tokens"}, 2)
                    .Cast("tokens", DType::kUInt16)
                    .Select({"tokens", "id"})
                    .Rename({{"tokens", "t"}}));
  for (Element& record : loader) {
    const Int64List tokens = TokensOf(Id(record), 20);
    EXPECT_THAT(std::vector(record["t"].flat<uint16_t>().begin(),
                            record["t"].flat<uint16_t>().end()),
                ElementsAre(tokens[0], tokens[1]));
  }
  EXPECT_TRUE(IsError(RunPass(records.Cast("tokens", DType::kInt8)).error,
                      Code::kInvalidArgument,
                      {"'tokens'", "range of int8", "record 1"}));
}

TEST(Native, CastRoundsOnceAndRefusesWhatDoesNotFit) {
  const auto cast = [](double value, DType dtype) {
    return RunPass(
        FromArrays({{"x", Tensor::Of(std::vector{value})}}).Cast("x", dtype));
  };
  EXPECT_EQ(cast(2049 + 1e-9, DType::kFloat16).elements.at(0)[0],
            Tensor::Of(Float16::From(2050)));
  EXPECT_EQ(cast(-128.9, DType::kInt8).elements.at(0)[0],
            Tensor::Of(int8_t{-128}));
  for (const double bad : {0x1p63, double{NAN}})
    EXPECT_TRUE(cast(bad, DType::kInt64).error);
  EXPECT_TRUE(cast(1e5, DType::kFloat16).error);
}

TEST(SkipErrors, DropsAndListsDamageUpToItsLimit) {
  const TempFolder folder;
  Dataset records = ReadTFRecord(WriteTokenShards(folder / "d", {10}, 0));
  const std::string path = ShardedFilename(folder / "d", 0, 1);
  const std::string whole = ReadFile(path);
  const int64_t size = std::ssize(whole) / 10;
  for (const int64_t byte : {0, 20}) {  // In the length, and in the payload.
    std::string damaged = whole;
    damaged[4 * size + byte] ^= 1;
    WriteFile(path, damaged);
    records = ReadTFRecord(path);
    const Dataset parsed = records.Shuffle(3).ParseExample(TokenFeatures());
    EXPECT_THAT(Sorted(Resumable(parsed.SkipErrors(1).Batch(2))),
                ElementsAre(0, 1, 2, 3, 5, 6, 7, 8, 9));
    Loader loader(records.SkipErrors(1));
    for (int taken = 0; loader.Next(); ++taken)
      EXPECT_EQ(loader.skipped().size(), taken < 4 ? 0 : 1);
    EXPECT_EQ(loader.skipped().at(0).error.place()->offset, 4 * size);
    EXPECT_EQ(loader.skipped().at(0).end_offset, 5 * size);
    EXPECT_TRUE(IsError(RunPass(records.SkipErrors(0)).error, Code::kDataLoss,
                        {"record 4", "the 0 that may"}));
  }
  std::remove(path.c_str());
  EXPECT_TRUE(IsError(RunPass(records.SkipErrors(9)).error, Code::kNotFound));
  EXPECT_TRUE(Fails([&] { return records.Batch(2).SkipErrors(1); },
                    Code::kInvalidArgument));
}

}  // namespace
}  // namespace pipeline::testing
