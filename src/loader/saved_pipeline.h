// Reads the steps that a state lists back into a tree, and matches it with a
// pipeline whose mixes may have other weights and inputs.

#ifndef PIPELINE_LOADER_SAVED_PIPELINE_H_
#define PIPELINE_LOADER_SAVED_PIPELINE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "src/engine/resume/history.h"

namespace pipeline::internal {

// A mix that both pipelines have.
struct MatchedMix {
  const MixingOp* op = nullptr;
  size_t saved_index = 0;  // Among the saved run's mixes.
  std::vector<double> saved_weights{};
  // For each input: its index in the saved run, or kNoInput.
  std::vector<int64_t> sources{};
  bool other_inputs = false;
  bool other_weights = false;

  bool changed() const { return other_inputs || other_weights; }
};

// A difference between two pipelines.
struct StepMismatch {
  size_t saved = 0;  // The step's index in the state.
  std::optional<std::string> was{};
  std::optional<std::string> is{};
  const Op* op = nullptr;  // That of `is`, if it has one.
  std::string advice{};    // Empty, or sentences after a space.
};

struct PipelineMatch {
  // If set, the rest means nothing.
  std::optional<StepMismatch> mismatch{};
  std::vector<MatchedMix> mixes{};  // Inputs first.
  std::set<const Op*> sources{};    // Those that both pipelines have.
};

// Whether DescribeOp() had to shorten this step.
bool IsShortened(const std::string& step);

// `own` describes `ops`, which are in the order of a lineage. `long_mixes` has
// the arguments of each saved mix whose step is shortened. Nothing if the saved
// steps cannot be read, or `ops` have no mix.
std::optional<PipelineMatch> MatchPipelines(
    const std::vector<std::string>& saved,
    const std::vector<std::string>& long_mixes,
    const std::vector<std::string>& own, const std::vector<const Op*>& ops);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_SAVED_PIPELINE_H_
