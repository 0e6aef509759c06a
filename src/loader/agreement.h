// What ranks tell each other so as to end on the same step, in a form that one
// all-reduce of maxima can carry.

#ifndef PIPELINE_LOADER_AGREEMENT_H_
#define PIPELINE_LOADER_AGREEMENT_H_

#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/loader.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// How a rank's data goes on after the elements that it holds.
enum class DataStatus : uint8_t { kMore, kEnd, kFault };

struct RankReport {
  int64_t epoch = 0;
  int64_t step = 0;  // Since the pass was opened.
  int64_t ready = 0;
  DataStatus status = DataStatus::kMore;
};

// The same on every rank.
struct StepDecision {
  int64_t steps = 0;  // That all may take.
  DataStatus then = DataStatus::kMore;
  std::exception_ptr
      error{};  // With kFault, for ranks that have none to throw.
};

class Agreement {
 public:
  // `pipeline` describes the ops, as a state does.
  Agreement(Even even, const Sharding& sharding,
            std::vector<std::string> pipeline);

  std::vector<int64_t> Encode(const RankReport& report) const;
  // From the maxima of all ranks' Encode(), where this rank's was `own`.
  StepDecision Decide(std::span<const int64_t> own,
                      std::span<const int64_t> maxima) const;

 private:
  void CheckRanksAgree(std::span<const int64_t> own,
                       std::span<const int64_t> maxima) const;

  Even even_;
  std::optional<ShardSpec> shard_;  // Nothing unless a shard divides the data.
  std::string unsharded_;
  // Differs between processes, and so shows whether there are several.
  uint64_t nonce_;
  std::vector<std::string> pipeline_;
};

// Every rank's `text`, in order. Processes of one rank must have the same.
std::vector<std::string> GatherTexts(const std::string& text, ShardSpec shard,
                                     const AllReduce& all_reduce);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_AGREEMENT_H_
