// Order, epochs, resuming and memory: what must hold however tasks are run.

#include <algorithm>
#include <array>
#include <barrier>
#include <filesystem>
#include <random>
#include <set>
#include <thread>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;

Dataset Shuffled(const std::string& files, int64_t window, int64_t batch,
                 uint64_t seed = 7) {
  return ReadTFRecord(files)
      .Shuffle(window, {.seed = seed})
      .ParseExample(TokenFeatures())
      .Batch(batch);
}

// Takes up to `count` elements of the pass under way.
std::vector<Tuple> Take(Loader& loader, size_t count) {
  std::vector<Tuple> taken;
  while (taken.size() < count) {
    const std::optional<Element> element = loader.Next();
    if (!element) break;
    taken.push_back(element->tensors());
  }
  return taken;
}

Loader Resumed(const Dataset& dataset, const Loader& from,
               const LoaderOptions& options = {}) {
  Loader loader(dataset, options);
  loader.RestoreState(from.SaveState());
  EXPECT_EQ(loader.SaveState(), from.SaveState());
  return loader;
}

TEST(Loader, BatchesHoldEveryRecordOncePaddedWithZeros) {
  const TempFolder folder;
  const Outcome outcome = RunPass(Shuffled(
      WriteTokenShards(folder / "d", {900, 0, 50, 300}, 200), 100, 32));
  EXPECT_EQ(Sorted(outcome.Ints()), Iota(1250));
  for (const Tuple& batch : outcome.elements) {
    std::vector<int64_t> expected;
    for (const int64_t id : batch[0].flat<int64_t>()) {
      Int64List row = TokensOf(id, 200);
      row.resize(batch[1].dim(1));
      expected.insert(expected.end(), row.begin(), row.end());
    }
    ASSERT_EQ(batch[1], Tensor::Of(expected, batch[1].shape()));
  }
}

TEST(Loader, DealsAndReadsPiecesAlikeHoweverItIsRun) {
  const TempFolder folder;
  const Dataset files =
      ReadTFRecord(WriteTokenShards(folder / "d", {2500, 0, 30}, 300));
  EXPECT_EQ(BuildIndex(files, {.threads = 3}).records, 2530);
  for (const Dataset& source : {files, files.ShuffleGlobal()}) {
    std::vector<int64_t> all;
    for (int64_t rank = 0; rank < 2; ++rank) {
      const Dataset dataset = source.Shard(rank, 2)
                                  .Shuffle(50)
                                  .ParseExample(TokenFeatures())
                                  .Batch(16);
      const Outcome outcome = RunPass(dataset, {.executor = ThreadExecutor(4)});
      EXPECT_EQ(RunPass(dataset,
                        {.memory = 1 << 20, .executor = SeededExecutor(rank)})
                    .elements,
                outcome.elements);
      for (const int64_t id : outcome.Ints()) all.push_back(id);
    }
    EXPECT_EQ(Sorted(all), Iota(2530));
  }
}

TEST(Loader, LargeBatchesOfBytesOutliveItAndLaterReads) {
  const TempFolder folder;
  std::vector<std::string> records(1900);
  for (size_t i = 0; i < records.size(); ++i) records[i] = Noise(3000 + i, i);
  WriteRecords(folder / "data", records);
  const Outcome outcome =
      RunPass(ReadTFRecord(folder / "data").Batch(400, {.valid = "valid"}));
  records.resize(2000);
  EXPECT_TRUE(outcome.Strings() == records);
}

TEST(Loader, ReadsALargeFileInOrderHoweverItIsRun) {
  const TempFolder folder;
  // Cuts fall inside these, where they seem to find a record.
  WriteRecords(folder / "inner", std::vector<std::string>(700, Noise(1000)));
  for (const std::string& record :
       {Noise(700'000), ReadFile(folder / "inner")}) {
    const std::vector<std::string> records(17, record);
    WriteRecords(folder / "large", records);
    for (const auto& executor : {ThreadExecutor(4), SeededExecutor(1)}) {
      EXPECT_TRUE(
          RunPass(ReadTFRecord(folder / "large"), {.executor = executor})
              .Strings() == records);
    }
  }
}

TEST(Loader, GivesTheSameBytesAndStatesHoweverItIsRun) {
  const TempFolder folder;
  for (const Compression codec : {Compression::kNone, Compression::kZstd}) {
    const std::string files =
        WriteTokenShards(folder / "d", {1200, 700, 1, 300}, 400, codec);
    const Dataset parsed = ReadTFRecord(files).ParseExample(TokenFeatures());
    EXPECT_EQ(RunPass(parsed).Ints(), Iota(2201));
    for (const Dataset& dataset : {parsed.Batch(50), Shuffled(files, 150, 50),
                                   parsed.Shuffle(60).Batch(50)}) {
      const auto run = [&](const LoaderOptions& options) {
        Loader loader(dataset, options);
        std::vector<std::pair<Tuple, std::string>> steps;
        for (const Element& batch : loader)
          steps.emplace_back(batch.tensors(), loader.SaveState());
        return steps;
      };
      const auto reference = run({.threads = 1});
      for (const LoaderOptions& options : std::vector<LoaderOptions>{
               {.threads = 2},
               {.threads = 8},
               {.threads = 8, .memory = 300'000},
               {.executor = ThreadExecutor(8)},
               {.executor = SeededExecutor(1)},
               {.executor = SeededExecutor(6)},
               {.memory = 300'000, .executor = SeededExecutor(7)}}) {
        ASSERT_TRUE(run(options) == reference);
      }
    }
  }
}

// The shuffle's order is part of the state format.
TEST(Loader, TheOrderOfASeedNeverChanges) {
  const TempFolder folder;
  Loader loader(Shuffled(WriteTokenShards(folder / "d", {9, 2, 5}), 6, 4));
  EXPECT_THAT(RunPass(loader).Ints(), ElementsAre(5, 1, 6, 3, 4, 2, 7, 12, 13,
                                                  9, 11, 10, 0, 8, 14, 15));
  EXPECT_THAT(RunPass(loader).Ints(), ElementsAre(11, 1, 12, 3, 13, 2, 7, 9, 5,
                                                  10, 4, 6, 14, 0, 8, 15));
}

TEST(Loader, EachPassIsTheNextEpochEvenAfterABreak) {
  const TempFolder folder;
  const std::string files = WriteTokenShards(folder / "d", {60, 40});
  Loader loader(Shuffled(files, 30, 8));
  const std::vector orders = {RunPass(loader).Ints(), RunPass(loader).Ints(),
                              RunPass(loader).Ints()};
  EXPECT_EQ(std::set(orders.begin(), orders.end()).size(), 3);
  EXPECT_EQ(loader.epoch(), 3);
  EXPECT_FALSE(loader.Next());
  EXPECT_NE(RunPass(Shuffled(files, 30, 8, 8)).Ints(), orders[0]);

  Loader again(Shuffled(files, 30, 8));
  Take(again, 2);
  EXPECT_EQ(again.epoch(), 0);
  EXPECT_EQ(RunPass(again).Ints(), orders[1]);
  again.SetEpoch(0);
  EXPECT_EQ(RunPass(again).Ints(), orders[0]);
}

TEST(Loader, FilesSortedByLabelMixFromStartToEnd) {
  const TempFolder folder;
  const std::vector<int64_t> ids =
      RunPass(
          Shuffled(WriteTokenShards(folder / "d", {400, 400, 1200}), 100, 100))
          .Ints();
  for (const ptrdiff_t first : {0, 900, 1700}) {
    const auto large =
        std::count_if(ids.begin() + first, ids.begin() + first + 100,
                      [](int64_t id) { return id >= 800; });
    EXPECT_THAT(large, ::testing::AllOf(::testing::Gt(40), ::testing::Lt(80)))
        << first;
  }
}

TEST(Loader, ResumesAtEveryPosition) {
  const TempFolder folder;
  const Dataset dataset =
      Shuffled(WriteTokenShards(folder / "d", {120, 80}), 50, 1);
  const std::vector<int64_t> all = RunPass(dataset).Ints();
  Loader loader(dataset);
  for (ptrdiff_t taken = 0; taken <= 200; ++taken) {
    Loader resumed = Resumed(dataset, loader);
    ASSERT_EQ(RunPass(resumed).Ints(),
              std::vector(all.begin() + taken, all.end()));
    ASSERT_EQ(resumed.epoch(), 1);
    ASSERT_LT(loader.SaveState().size(), 700);
    loader.Next();
  }
  Loader next_epoch = Resumed(dataset, loader);
  EXPECT_EQ(RunPass(next_epoch).Ints(), RunPass(loader).Ints());
}

TEST(Loader, OnlyThePassAfterARestoreIsShort) {
  const TempFolder folder;
  const Dataset dataset =
      Shuffled(WriteTokenShards(folder / "d", {128}), 16, 2);
  Loader loader(dataset);
  loader.SetEpoch(3);
  Take(loader, 61);
  Loader resumed = Resumed(dataset, loader);
  resumed.SetEpoch(3);
  for (const size_t batches : {3, 64, 64})
    EXPECT_EQ(RunPass(resumed).elements.size(), batches);
}

Dataset RandomPipeline(const TempFolder& folder, std::mt19937& random,
                       int& records) {
  std::vector<int> counts(1 + random() % (random() % 3 == 0 ? 40 : 4));
  const bool large = counts.size() < 3;  // Several blocks and frames per file.
  records = 0;
  for (int& count : counts)
    records += count = static_cast<int>(random() % (large ? 500 : 12));
  const auto codec = static_cast<Compression>(1 + random() % 4);
  Dataset dataset = ReadTFRecord(
      WriteTokenShards(folder / "d", counts, large ? 700 : 5, codec));
  const auto maybe_shuffle = [&] {
    if (random() % 2 == 0) {
      dataset = dataset.Shuffle(static_cast<int64_t>(1 + random() % 90),
                                {.seed = random()});
    }
  };
  maybe_shuffle();
  dataset = dataset.ParseExample(TokenFeatures());
  maybe_shuffle();
  if (random() % 4 != 0)
    dataset = dataset.Batch(static_cast<int64_t>(1 + random() % 9));
  maybe_shuffle();
  return dataset;
}

TEST(Loader, RandomPipelinesResumeAgainAndAgain) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const TempFolder folder;
    std::mt19937 random(seed);
    int records = 0;
    const Dataset dataset = RandomPipeline(folder, random, records);
    const Outcome whole = RunPass(dataset);
    ASSERT_EQ(Sorted(whole.Ints()), Iota(records));
    std::vector<Tuple> pieced;
    for (Loader loader(dataset); loader.epoch() == 0;) {
      for (Tuple& element :
           Take(loader, 1 + random() % (1 + whole.elements.size() / 3))) {
        pieced.push_back(std::move(element));
      }
      loader = Resumed(dataset, loader, {.executor = SeededExecutor(random())});
    }
    ASSERT_TRUE(pieced == whole.elements);
  }
}

TEST(Loader, WholeFilesShuffleAndResume) {
  const TempFolder folder;
  for (int i = 0; i < 30; ++i)
    WriteFile(folder / std::to_string(i), Noise(static_cast<size_t>(i) * 2000));
  const Dataset files = ReadFiles(folder / "*");
  for (const Dataset& dataset : {files, files.Shuffle(4)}) {
    const Outcome whole = RunPass(dataset);
    EXPECT_THAT(whole.Strings(), ::testing::UnorderedElementsAreArray(
                                     MatchingFiles(folder / "*")));
    Loader loader(dataset);
    for (const Tuple& record : whole.elements) {
      ASSERT_TRUE(Take(loader, 1).at(0) == record);
      loader = Resumed(dataset, loader);
    }
    EXPECT_FALSE(loader.Next());
  }
}

TEST(Loader, ResumingReadsOnlyFromNearThePosition) {
  const TempFolder folder;
  for (const Compression codec : {Compression::kNone, Compression::kZstd}) {
    const std::string files =
        WriteTokenShards(folder / "d", {3000}, 800, codec);
    Loader loader(Shuffled(files, 50, 30));
    Take(loader, 90);
    Loader resumed = Resumed(Shuffled(files, 50, 30), loader);
    EXPECT_EQ(RunPass(resumed).elements.size(), 10);
    EXPECT_LT(resumed.stats().bytes_read, ExpandFiles(files)[0].size / 4);
  }
}

TEST(Loader, AStateFollowsItsDataButFitsNoOther) {
  const TempFolder folder;
  const Dataset dataset =
      Shuffled(WriteTokenShards(folder / "a/d", {20, 20}), 10, 4);
  Loader loader(dataset);
  Take(loader, 3);
  const std::string state = loader.SaveState();
  std::filesystem::copy(folder / "a", folder / "b");
  Loader moved = Resumed(Shuffled(folder / "b/d@2", 10, 4), loader);
  EXPECT_TRUE(RunPass(moved).elements == Take(loader, 99));

  const auto refused = [&](const Dataset& other,
                           const std::vector<std::string>& words) {
    return Fails([&] { Loader(other).RestoreState(state); },
                 Code::kFailedPrecondition, words);
  };
  EXPECT_TRUE(
      refused(Shuffled(folder / "a/d@2", 10, 4, 8), {"seed=7", "seed=8"}));
  EXPECT_TRUE(refused(dataset.Shuffle(2), {"another pipeline", "absent"}));
  EXPECT_TRUE(
      refused(Shuffled(WriteTokenShards(folder / "b/d", {20, 21}), 10, 4),
              {"other data"}));
}

TEST(Loader, ADamagedStateIsAnErrorAndNeverACrash) {
  const TempFolder folder;
  const Dataset dataset =
      Shuffled(WriteTokenShards(folder / "d", {20, 20}), 10, 4);
  Loader loader(dataset);
  Take(loader, 4);
  const std::string state = loader.SaveState();
  for (size_t at = state.find("position"); at < state.size(); ++at) {
    for (const char* junk : {"-", "99999999999", "\""}) {
      try {
        loader.RestoreState(std::string(state).insert(at, junk));
        EXPECT_LE(RunPass(loader).Ints().size(), 40);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), ::testing::HasSubstr("state"));
      }
    }
  }
  EXPECT_TRUE(
      Fails([&] { loader.RestoreState("{}"); }, Code::kInvalidArgument));
}

TEST(Loader, DamageUnderAShuffleLosesNothingOnceItIsMended) {
  for (const int count : {100, 3000}) {
    const TempFolder folder;
    const std::string spec = WriteTokenShards(folder / "d", {count});
    const std::string path = ShardedFilename(folder / "d", 0, 1);
    const std::string whole = ReadFile(path);
    for (size_t trial = 0; trial < 24; ++trial) {
      std::string damaged = whole;
      // One bit, or a stretch of several records.
      for (size_t i = 0; i < (trial % 4 == 3 ? 200 : 1); ++i)
        damaged[whole.size() * (trial + 3) / 30 + i] ^= 1;
      WriteFile(path, damaged);

      const Dataset dataset = Shuffled(spec, 64, 16, trial);
      Loader loader(dataset);
      const Outcome before = RunPass(loader);
      ASSERT_TRUE(IsError(before.error, Code::kDataLoss));
      std::vector<int64_t> ids = before.Ints();
      EXPECT_TRUE(Fails([&] { loader.Next(); }, Code::kDataLoss));
      Loader still_damaged = Resumed(dataset, loader);
      EXPECT_TRUE(Fails([&] { still_damaged.Next(); }, Code::kDataLoss));

      WriteFile(path, whole);
      Loader mended(Shuffled(spec, 64, 16, trial));
      mended.RestoreState(loader.SaveState());
      for (const int64_t id : RunPass(mended).Ints()) ids.push_back(id);
      ASSERT_EQ(Sorted(ids), Iota(count)) << trial;
    }
  }
}

TEST(Loader, MemoryLimitsReadAheadAndWindows) {
  const TempFolder folder;
  const std::string record = Noise(50'000);
  WriteRecords(folder / "d", std::vector(200, record));
  // Pieces would overlap a little.
  const Dataset dataset =
      ReadTFRecord(folder / "d", {.source = {.split_files = false}});
  Loader loader(dataset.Batch(2), {.memory = 1, .executor = SeededExecutor(7)});
  Take(loader, 10);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_LT(loader.stats().records_read, 50);
  EXPECT_EQ(Take(loader, 999).size(), 90);
  EXPECT_EQ(loader.stats().bytes_read, ExpandFiles(folder / "d")[0].size);
  EXPECT_EQ(loader.stats().files_completed, 1);

  EXPECT_TRUE(
      IsError(RunPass(dataset.Shuffle(100).Batch(2), {.memory = 1 << 20}).error,
              Code::kResourceExhausted, {"[Shuffle", "1048576"}));
  EXPECT_TRUE(
      Fails([&] { Loader(dataset, {.memory = 0}); }, Code::kInvalidArgument));
  EXPECT_TRUE(
      Fails([&] { Loader(dataset, {.threads = 0}); }, Code::kInvalidArgument));
}

TEST(Loader, StatisticsAreExactWhileAnotherThreadReadsThem) {
  const TempFolder folder;
  const Dataset dataset =
      ReadTFRecord(WriteTokenShards(folder / "d", {300, 200}))
          .Shuffle(64)
          .ParseExample(TokenFeatures())
          .Map([](Element record) { return record; }, {.concurrency = 2})
          .Batch(10);
  for (const auto& executor : {ThreadExecutor(4), SeededExecutor(3)}) {
    Loader loader(dataset, {.executor = executor, .trace = true});
    {
      const std::jthread watcher([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          EXPECT_TRUE(loader.ReportHtml().ends_with("</html>\n"));
          std::this_thread::sleep_for(std::chrono::milliseconds(5));
        }
      });
      RunPass(loader);
      RunPass(loader);
    }
    const LoaderStats stats = loader.stats();
    std::vector<int64_t> records;
    records.reserve(stats.ops.size());
    for (const OpStats& op : stats.ops) records.push_back(op.records);
    EXPECT_EQ(records, (std::vector<int64_t>{1000, 1000, 1000, 1000, 100}));
    EXPECT_EQ(stats.ops[3].kind, OpKind::kCallback);
    EXPECT_NE(stats.ToString().find("loader_test.cc:"), std::string::npos);
    EXPECT_NE(stats.verdict().limit, Limit::kUnknown);
  }
}

TEST(Loader, CanBeAbandonedAtAnyMomentAndSharedByThreads) {
  const TempFolder folder;
  const Dataset dataset =
      Shuffled(WriteTokenShards(folder / "d", {500, 500}), 100, 10);
  for (size_t taken = 0; taken < 30; ++taken) {
    Loader abandoned(dataset, {.executor = ThreadExecutor(4)});
    abandoned.StartPass();
    EXPECT_EQ(Take(abandoned, taken).size(), taken);
  }
  Loader loader(dataset);
  Outcome theirs;
  std::thread other([&] { theirs.elements = Take(loader, 999); });
  const std::vector<Tuple> mine = Take(loader, 999);
  other.join();
  theirs.elements.insert(theirs.elements.end(), mine.begin(), mine.end());
  EXPECT_EQ(Sorted(theirs.Ints()), Iota(1000));
}

TEST(Loader, RanksPadToTheSameStepAndGatherTheirStates) {
  const TempFolder folder;
  const Dataset records =
      ReadTFRecord(WriteTokenShards(folder / "d", {900, 3}));
  const auto batches = [&](int64_t rank) {
    return records.Shard(rank, 2)
        .ParseExample(TokenFeatures())
        .Filter([](const Element& record) {
          return record["id"].scalar<int64_t>() < 500;
        })
        .Batch(2, {.valid = "valid"});
  };
  EXPECT_TRUE(Fails([&] { Loader(batches(0), {.even = Even::kPad}); },
                    Code::kInvalidArgument, {"all_reduce", "2 ranks"}));
  EXPECT_TRUE(Loader(batches(0)).StepsMayDiffer());

  std::barrier meeting(2);
  std::array<std::vector<int64_t>, 2> sent;
  std::array<std::vector<int64_t>, 2> ids;
  std::array<LoaderStats, 2> stats;
  std::array<std::vector<std::string>, 2> states;
  const auto run = [&](int rank) {
    const auto all_reduce = [&](std::span<int64_t> values) {
      sent[rank].assign(values.begin(), values.end());
      meeting.arrive_and_wait();
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = std::max(sent[0][i], sent[1][i]);
      }
      meeting.arrive_and_wait();
    };
    Loader loader(batches(rank), {.executor = ThreadExecutor(2),
                                  .even = Even::kPad,
                                  .all_reduce = all_reduce});
    for (const Element& batch : loader) {
      for (size_t row = 0; row < 2 && batch["valid"].flat<bool>()[row]; ++row) {
        ids[rank].push_back(batch["id"].flat<int64_t>()[row]);
      }
    }
    stats[rank] = loader.stats();
    states[rank] = loader.GatherStates();
    EXPECT_EQ(states[rank].at(rank), loader.SaveState());
  };
  std::thread other(run, 1);
  run(0);
  other.join();
  EXPECT_EQ(stats[0].elements, stats[1].elements);
  EXPECT_GT(stats[0].padding_batches + stats[1].padding_batches, 100);
  EXPECT_EQ(states[0], states[1]);
  ids[0].insert(ids[0].end(), ids[1].begin(), ids[1].end());
  EXPECT_EQ(Sorted(ids[0]), Iota(500));
}

}  // namespace
}  // namespace pipeline::testing
