// The messages by which ranks agree to end on the same step. They are encoded
// so that one all-reduce with max can combine them.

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

// What follows the elements that a rank holds.
enum class DataStatus : uint8_t { kMore, kEnd, kFault };

struct RankReport {
  int64_t epoch = 0;
  int64_t step = 0;  // Since the pass was opened.
  int64_t ready = 0;
  DataStatus status = DataStatus::kMore;
};

// The same on every rank.
struct StepDecision {
  int64_t steps = 0;  // That every rank may take.
  DataStatus then = DataStatus::kMore;
  // With kFault: the error for ranks that have none of their own.
  std::exception_ptr error{};
};

class Agreement {
 public:
  // `pipeline` describes the ops, as a state does.
  Agreement(Even even, const Sharding& sharding,
            std::vector<std::string> pipeline);

  std::vector<int64_t> Encode(const RankReport& report) const;
  // `own` is this rank's Encode(), and `maxima` its reduction over all ranks.
  StepDecision Decide(std::span<const int64_t> own,
                      std::span<const int64_t> maxima) const;

 private:
  void CheckRanksAgree(std::span<const int64_t> own,
                       std::span<const int64_t> maxima) const;

  Even even_;
  std::optional<ShardSpec> shard_;  // Nothing unless a shard divides the data.
  std::string unsharded_;
  // A random number. If the ranks' differ, there are several processes.
  uint64_t nonce_;
  std::vector<std::string> pipeline_;
};

// Returns every rank's `text`, in order. Processes that have the same rank must
// give the same text.
std::vector<std::string> GatherTexts(const std::string& text, ShardSpec shard,
                                     const AllReduce& all_reduce);

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_AGREEMENT_H_
