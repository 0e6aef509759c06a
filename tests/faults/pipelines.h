// Pipelines that are drawn from a seed, and the files that they read.

#ifndef PIPELINE_TESTS_FAULTS_PIPELINES_H_
#define PIPELINE_TESTS_FAULTS_PIPELINES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline::testing {

// `folder` ends in a slash.
void WriteFilesOfPipelines(const std::string& folder);

struct DrawnPipeline {
  Dataset dataset;
  std::optional<int64_t> steps{};
  // Then operator new does not fail, which would test that library instead.
  bool uses_libparquet = false;
  std::string text{};  // For a failure's message.
};

// `folders` are names for that folder: its path first, and then URLs.
DrawnPipeline DrawPipeline(uint64_t seed,
                           const std::vector<std::string>& folders);

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_PIPELINES_H_
