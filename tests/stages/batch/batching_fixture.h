// Records of given lengths, for the tests of the stages that batch and pack.

#ifndef PIPELINE_TESTS_STAGES_BATCH_BATCHING_FIXTURE_H_
#define PIPELINE_TESTS_STAGES_BATCH_BATCHING_FIXTURE_H_

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <random>

#include "tests/support/support.h"

namespace pipeline::testing::batching {

using ::testing::ElementsAre;
using Numbers = std::vector<int64_t>;
using Groups = std::vector<Numbers>;

inline constexpr Code kInvalid = Code::kInvalidArgument;

inline Tensor Ints(const Numbers& values, const Shape& shape) {
  return Tensor::Of(values, shape);
}

inline Numbers Values(const Tensor& tensor) {
  const auto flat = tensor.flat<int64_t>();
  return {flat.begin(), flat.end()};
}

// The ids in each batch.
inline Groups Ids(const Outcome& outcome) {
  Groups groups;
  for (const Tuple& batch : outcome.elements)
    groups.push_back(Values(batch[1]));
  return groups;
}

// Tokens that say whose they are, and where.
inline Numbers Tokens(int64_t id, int64_t length) {
  Numbers tokens(length);
  std::iota(tokens.begin(), tokens.end(), 1000 * (id + 1));
  return tokens;
}

class Draws {
 public:
  explicit Draws(uint64_t seed) : bits_(seed) {}
  int64_t From(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(bits_() % (most - least + 1));
  }
  Numbers List(int64_t count, int64_t least, int64_t most) {
    Numbers numbers(count);
    for (int64_t& number : numbers) number = From(least, most);
    return numbers;
  }

 private:
  std::mt19937_64 bits_;
};

class BatchingTest : public ::testing::Test {
 protected:
  // Three records to a file, so that blocks end all over the place.
  std::vector<std::string> Write(const Numbers& lengths) {
    std::vector<std::string> files;
    std::vector<std::string> records;
    for (int64_t id = 0; id <= std::ssize(lengths); ++id) {
      if (records.size() == 3 || id == std::ssize(lengths)) {
        files.push_back(folder_ / std::to_string(files_++));
        WriteRecords(files.back(), std::exchange(records, {}));
      }
      if (id == std::ssize(lengths)) break;
      records.push_back(EncodeExample({{"x", Tokens(id, lengths[id])},
                                       {"y", Tokens(id, lengths[id])},
                                       {"id", Int64List{id}}}));
    }
    return files;
  }

  static Dataset WithIds(const Dataset& records) {
    return records.ParseExample(
        {{"x", {DType::kInt64, {-1}}}, {"id", {DType::kInt64}}});
  }
  Dataset WithIds(const Numbers& lengths) {
    return WithIds(ReadTFRecord(Write(lengths)));
  }
  Dataset Fields(const Numbers& lengths,
                 const std::vector<std::string>& names = {"x"}) {
    Features features;
    for (const auto& name : names)
      features.push_back({name, {DType::kInt64, {-1}}});
    return ReadTFRecord(Write(lengths)).ParseExample(features);
  }

  // Runs it, and checks that threads, memory, the order of tasks and a resume
  // from any position all give the same.
  static Outcome RunEveryWay(const Dataset& dataset, uint64_t seed = 0) {
    Outcome whole;
    Loader loader(dataset, {.executor = SeededExecutor(seed)});
    loader.StartPass();
    std::vector<std::string> states = {loader.SaveState()};
    try {
      while (std::optional<Element> element = loader.Next()) {
        whole.elements.push_back(element->tensors());
        states.push_back(loader.SaveState());
      }
    } catch (const Error& error) {
      whole.error = error;
      EXPECT_EQ(loader.SaveState(), states.back());
    }
    EXPECT_EQ(RunPass(dataset, {.threads = 3, .memory = 1 << 16}).elements,
              whole.elements);
    for (size_t taken = 0; taken < states.size(); ++taken) {
      Loader resumed(dataset, {.executor = SeededExecutor(seed + taken + 1)});
      resumed.RestoreState(states[taken]);
      resumed.StartPass();
      for (size_t i = taken; i < whole.elements.size(); ++i) {
        EXPECT_EQ(resumed.SaveState(), states[i]);
        EXPECT_EQ(resumed.Next().value().tensors(), whole.elements[i]) << taken;
      }
      if (whole.error) {
        EXPECT_TRUE(Fails([&] { resumed.Next(); }, whole.error->code()));
      } else {
        EXPECT_FALSE(resumed.Next());
      }
    }
    return whole;
  }

  static int64_t Dropped(const Dataset& dataset) {
    Loader loader(dataset);
    RunPass(loader);
    return loader.stats().records_dropped;
  }

  // Each of the four ways to regroup.
  static std::vector<Dataset> EveryStage(const Dataset& rows, int64_t window) {
    return {rows.Bucket({"x"}, {3}, {window, window}),
            rows.BatchByLength({"x"}, 12, {.window = window}),
            rows.Pack({"x"}, 7, PackSplit::kNo, {.window = window}),
            rows.Pack({"x"}, 7, PackSplit::kYes)};
  }

 private:
  TempFolder folder_;
  int files_ = 0;
};

}  // namespace pipeline::testing::batching

#endif  // PIPELINE_TESTS_STAGES_BATCH_BATCHING_FIXTURE_H_
