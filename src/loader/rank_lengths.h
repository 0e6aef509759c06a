// How long the other ranks' passes are, worked out from this rank's ops.

#ifndef PIPELINE_LOADER_RANK_LENGTHS_H_
#define PIPELINE_LOADER_RANK_LENGTHS_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "src/engine/op.h"

namespace pipeline::internal {

struct RankLengths {
  int64_t min;
  int64_t max;
};

// Nothing unless every rank's length is known.
inline std::optional<RankLengths> LengthsOfRanks(const Op& op) {
  const int64_t world = op.shard().world;
  RankLengths lengths = {Op::kEndless, 0};
  for (int64_t rank = 0; rank < world; ++rank) {
    const std::optional<int64_t> length = op.LengthFor({rank, world});
    if (!length) return std::nullopt;
    lengths = {std::min(lengths.min, *length), std::max(lengths.max, *length)};
  }
  return lengths;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_RANK_LENGTHS_H_
