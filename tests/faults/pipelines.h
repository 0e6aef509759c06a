// Pipelines that are drawn from a seed, and the files that they read.

#ifndef PIPELINE_TESTS_FAULTS_PIPELINES_H_
#define PIPELINE_TESTS_FAULTS_PIPELINES_H_

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline::testing {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  int64_t Below(int64_t count) {
    return static_cast<int64_t>(random_() % static_cast<uint64_t>(count));
  }
  bool OneIn(int64_t count) { return Below(count) == 0; }

 private:
  std::mt19937_64 random_;
};

// `folder` ends in a slash.
void WriteFilesOfPipelines(const std::string& folder);

struct DrawnPipeline {
  Dataset dataset;
  std::optional<int64_t> steps;
  std::string text;  // For a failure's message.
};

// `folders` are names for that folder: its path first, and then URLs.
DrawnPipeline DrawPipeline(uint64_t seed,
                           const std::vector<std::string>& folders);

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_PIPELINES_H_
