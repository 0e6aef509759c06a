// What most tests need: a scratch folder, small data sets, and readable views
// of what a Loader gives.

#ifndef PIPELINE_TESTS_SUPPORT_SUPPORT_H_
#define PIPELINE_TESTS_SUPPORT_SUPPORT_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/pipeline.h"

namespace pipeline::testing {

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  std::string operator/(const std::string& name) const;
  // Every name in it, hidden ones too.
  std::vector<std::string> List() const;

 private:
  std::string path_;
};

// Runs nothing in the background, and tasks in an order drawn from `seed`.
std::shared_ptr<Executor> SeededExecutor(uint64_t seed);

void WriteRecords(const std::string& path,
                  const std::vector<std::string>& records,
                  Compression compression = Compression::kNone);

// Bytes that do not compress.
std::string Noise(size_t size, uint64_t seed = 0);

// The tokens of the record `id`: from 0 to `longest`, none of them 0.
Int64List TokensOf(int64_t id, int64_t longest);
// Shard i has `counts[i]` Examples with an `id`, counting up across shards, and
// its `tokens`. Returns their "name@N".
std::string WriteTokenShards(const std::string& base,
                             const std::vector<int>& counts,
                             int64_t longest = 20,
                             Compression compression = Compression::kNone);
Features TokenFeatures();

// What a pass gave, and how it ended.
struct Outcome {
  std::vector<Tuple> elements;
  std::optional<Error> error;

  // A component of every element, flattened and joined.
  std::vector<int64_t> Ints(size_t component = 0) const;
  std::vector<std::string> Strings(size_t component = 0) const;
};
Outcome RunPass(Loader& loader);
Outcome RunPass(const Dataset& dataset, const LoaderOptions& options = {});

std::vector<int64_t> Iota(int64_t count);
std::vector<int64_t> Sorted(std::vector<int64_t> values);

// Whether there is an error, with the code and with each of the words.
::testing::AssertionResult IsError(const std::optional<Error>& error, Code code,
                                   const std::vector<std::string>& words = {});
::testing::AssertionResult Fails(const std::function<void()>& action, Code code,
                                 const std::vector<std::string>& words = {});

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_SUPPORT_SUPPORT_H_
