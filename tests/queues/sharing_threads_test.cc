// Shared readers and the resource manager under many threads.

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>

#include "pipeline/graph.h"
#include "pipeline/reader.h"
#include "pipeline/resources.h"
#include "pipeline/tfrecord.h"
#include "tests/queues/threads.h"

namespace pipeline::threads {
namespace {

using Strings = std::vector<std::string>;

class ReaderThreads : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  // A file of records that no other has.
  Tuple AddFile(int records, Compression compression = Compression::kNone) {
    const std::string path = folder_ + "/" + std::to_string(files_++);
    RecordWriter writer(path, compression);
    for (int i = 0; i < records; ++i) {
      written_.insert(path + " " + std::to_string(i));
      writer.Write(path + " " + std::to_string(i));
    }
    writer.Close();
    return {Tensor::Of(path)};
  }

  // Thread 0 feeds the names while thread i reads with `reader_of(i)`.
  void ExpectEachRecordOnce(const std::function<Reader(int)>& reader_of) {
    std::vector<Tuple> files(12);
    for (int i = 0; i < 12; ++i) {
      files[i] =
          AddFile(i * 17, i % 2 ? Compression::kGzip : Compression::kNone);
    }
    FIFOQueue names({DType::kString}, {.capacity = 2});
    std::mutex mutex;
    std::multiset<std::string> read;
    InParallel(5, [&](int index) {
      if (index == 0) {
        for (const Tuple& file : files) names.Enqueue(file, kPatient);
        return names.Close();
      }
      Reader reader = reader_of(index);
      while (const auto got = index == 1
                                  ? reader.Read(names, kPatient)
                                  : reader.ReadUpTo(names, index, kPatient)) {
        EXPECT_FALSE(reader.SerializeState().empty());
        const std::lock_guard lock(mutex);
        for (const auto value : got->value.flat<std::string_view>()) {
          read.emplace(value);
        }
      }
    });
    EXPECT_EQ(read, written_);
  }

  int64_t records() const { return std::ssize(written_); }

 private:
  std::string folder_ = ::testing::TempDir() + "readers-XXXXXX";
  int files_ = 0;
  std::multiset<std::string> written_;
};

TEST_F(ReaderThreads, OneSharedReaderGivesEachRecordOnce) {
  const TFRecordReader::Attrs attrs = {.container = "test", .shared_name = "r"};
  ExpectEachRecordOnce([&](int) { return TFRecordReader(attrs); });
  EXPECT_EQ(TFRecordReader(attrs).NumRecordsProduced(), records());
  EXPECT_EQ(TFRecordReader(attrs).NumWorkUnitsCompleted(), 12);
  ResetContainer("test");
}

TEST_F(ReaderThreads, ReadersOnOneQueueGiveEachRecordOnce) {
  ExpectEachRecordOnce([](int) { return TFRecordReader(); });
}

// One thread takes the name, and the others must not go on waiting for another.
TEST_F(ReaderThreads, EveryThreadGetsARecordOfTheOnlyFile) {
  constexpr int kThreads = 4;
  const Tuple file = AddFile(kThreads);
  FIFOQueue names({DType::kString});
  TFRecordReader reader;
  std::barrier start(kThreads);
  std::atomic<bool> failed = false;
  InParallel(kThreads, [&](int index) {
    for (int round = 0; round < 3000 && !failed; ++round) {
      start.arrive_and_wait();
      if (index == round % kThreads) names.Enqueue(file);
      const std::string outcome = Outcome(
          [&] { return reader.Read(names, kPatient) ? "read" : "end"; });
      if (outcome != "read") failed = true;
    }
    start.arrive_and_drop();
  });
  EXPECT_FALSE(failed);
}

TEST_F(ReaderThreads, AWaitingReadHoldsUpNoOtherCall) {
  FIFOQueue names({DType::kString});
  TFRecordReader reader;
  const auto read = [&](const Wait& wait) {
    return reader.Read(names, wait) ? "read" : "end";
  };
  Pending first(read);
  Pending second(read);
  Pending third(read);
  EXPECT_EQ(reader.NumRecordsProduced(), 0);
  reader.RestoreState(reader.SerializeState());
  EXPECT_EQ(first.Stop(), "Cancelled");
  names.Enqueue(AddFile(2));
  EXPECT_EQ(second.Finish(), "read");
  EXPECT_EQ(third.Finish(), "read");
}

TEST(ResourceThreads, ThoseWhoAskAtOnceGetOneQueue) {
  for (int round = 0; round < 30; ++round) {
    const QueueAttrs attrs = {.container = "test", .shared_name = "q"};
    InParallel(6, [&](int index) {
      FIFOQueue({DType::kInt32}, attrs).Enqueue({Tensor::Of(index)});
    });
    ASSERT_EQ(FIFOQueue({DType::kInt32}, attrs).Size(), 6);
    ASSERT_EQ(ListContainer("test"), Strings{"q"});
    ResetContainer("test");
  }
}

TEST(ResourceThreads, ResetWakesWaitingCallsOfThatContainerOnly) {
  const QueueAttrs attrs = {.capacity = 1, .container = "test"};
  FIFOQueue full({DType::kInt32}, attrs.SharedName("full"));
  FIFOQueue names({DType::kString}, attrs.SharedName("names"));
  FIFOQueue other({DType::kString}, attrs.Container("b").SharedName("names"));
  full.Enqueue({Tensor::Of(1)});
  Pending producer([&](const Wait& wait) {
    full.Enqueue({Tensor::Of(2)}, wait);
    return "done";
  });
  Pending reading([&](const Wait& wait) {
    return IdentityReader().Read(names, wait) ? "read" : "end";
  });
  ResetContainer("test");
  EXPECT_EQ(producer.Finish(), "Cancelled");
  EXPECT_EQ(reading.Finish(), "Cancelled");
  EXPECT_FALSE(other.IsClosed());
  EXPECT_EQ(ListContainer("test"), Strings{});
  ResetContainer("b");
}

TEST(ResourceThreads, HandlesStaySafeWhileTheirContainerIsReset) {
  std::atomic<int> working = 4;
  InParallel(5, [&](int index) {
    while (index == 0 && working > 0) {
      EXPECT_LE(ListContainer("test").size(), 2);
      ResetContainer("test");
      std::this_thread::yield();
    }
    for (int round = 0; index > 0 && round < 300; ++round) {
      FIFOQueue names({DType::kString},
                      {.container = "test", .shared_name = "q"});
      IdentityReader reader({.container = "test", .shared_name = "r"});
      // Every read follows an enqueue, so it never finds the queue empty.
      EXPECT_THAT(Outcome([&] {
                    names.Enqueue({Tensor::Of("name")});
                    const KeyValue got = reader.Read(names, kPatient).value();
                    return std::string(got.key.scalar<std::string_view>());
                  }),
                  ::testing::AnyOf("name", "Cancelled"));
    }
    if (index > 0) --working;
  });
  ResetContainer("test");
}

TEST(ResourceThreads, OpsMadeAtOnceGetDifferentNamesAndTensorIds) {
  std::mutex mutex;
  std::set<std::string> names;
  std::set<int32_t> ids;
  InParallel(4, [&](int) {
    for (int i = 0; i < 200; ++i) {
      const GraphOpCreation op = FIFOQueue({DType::kBool}).creation();
      const std::lock_guard lock(mutex);
      names.insert(op.op_name());
      ids.insert(op.output_tensor_ids().at(0));
    }
  });
  EXPECT_EQ(names.size(), 800);
  EXPECT_EQ(ids.size(), 800);
}

}  // namespace
}  // namespace pipeline::threads
