#include "src/sharding/shuffle_splits.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "src/base/random.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kMinScatteredBytes = int64_t{1} << 10;
constexpr int64_t kMaxScatteredBytes = int64_t{64} << 20;
constexpr int64_t kMaxScatteredPieces = int64_t{1} << 20;
// With more pieces, their order alone decides when a record is read. Entering
// one in the middle, which opens its file twice, is then only done if that
// costs next to nothing.
constexpr int64_t kManyPieces = 16 * kMaxInterleavedSplits;
constexpr int64_t kCheapToEnterBytes = int64_t{16} << 20;

int64_t LengthOfSplit(const FileSplit& split) {
  return split.end - split.begin;
}

// How many pieces each split makes.
std::vector<int64_t> CountPieces(const ShuffleSplitsInput& input) {
  const std::vector<FileSplit>& splits = input.splits;
  std::vector<int64_t> counts(splits.size(), 1);
  if (!input.can_cut) return counts;
  int64_t total = 0;
  for (const FileSplit& split : splits) total += LengthOfSplit(split);
  const int64_t min_size = std::max(
      {kMinScatteredBytes / input.unit_bytes, input.min_piece, int64_t{1}});
  const int64_t target =
      std::max({std::min(total / kMaxInterleavedSplits,
                         kMaxScatteredBytes / input.unit_bytes),
                min_size, total / kMaxScatteredPieces});
  for (size_t i = 0; i < splits.size(); ++i)
    counts[i] = std::max<int64_t>(LengthOfSplit(splits[i]) / target, 1);
  // So that no lane is empty in the last round.
  int64_t pieces = std::reduce(counts.begin(), counts.end());
  for (; pieces % kMaxInterleavedSplits != 0 && pieces < kManyPieces;
       ++pieces) {
    const auto size_of = [&](size_t i) {
      return LengthOfSplit(splits[i]) / counts[i];
    };
    size_t largest = 0;
    for (size_t i = 1; i < splits.size(); ++i) {
      if (size_of(i) > size_of(largest)) largest = i;
    }
    if (LengthOfSplit(splits[largest]) / (counts[largest] + 1) < min_size)
      break;
    ++counts[largest];
  }
  return counts;
}

}  // namespace

void CutEvenly(const FileSplit& split, int64_t count,
               std::vector<FileSplit>& parts) {
  const int64_t size = LengthOfSplit(split);
  for (int64_t i = 0; i < count; ++i) {
    parts.push_back({split.file, split.slice,
                     split.begin + ShareBefore(size, i, count),
                     split.begin + ShareBefore(size, i + 1, count)});
  }
}

std::vector<size_t> StratifiedOrder(size_t count, uint64_t key) {
  const size_t parts = std::min<size_t>(count, kMaxInterleavedSplits);
  std::vector<std::vector<size_t>> strata(parts);
  for (size_t i = 0; i < count; ++i) strata[i * parts / count].push_back(i);
  for (size_t i = 0; i < parts; ++i) Permute(strata[i], Hash({key, 0, i}));
  std::vector<size_t> order;
  order.reserve(count);
  for (size_t round = 0; order.size() < count; ++round) {
    Permute(strata, Hash({key, 1, round}));
    for (const std::vector<size_t>& stratum : strata) {
      if (round < stratum.size()) order.push_back(stratum[round]);
    }
  }
  return order;
}

std::vector<RotatedSplit> ShuffleSplits(ShuffleSplitsInput input) {
  std::ranges::sort(input.splits, {}, [](const FileSplit& split) {
    return std::tie(split.file, split.begin, split.end);
  });
  const std::vector<int64_t> counts = CountPieces(input);
  std::vector<FileSplit> pieces;
  for (size_t i = 0; i < counts.size(); ++i)
    CutEvenly(input.splits[i], counts[i], pieces);
  std::vector<RotatedSplit> order;
  order.reserve(pieces.size());
  for (const size_t i : StratifiedOrder(pieces.size(), input.key)) {
    RotatedSplit& piece =
        order.emplace_back(RotatedSplit{pieces[i], pieces[i].begin});
    const int64_t size = LengthOfSplit(piece.split);
    if (input.can_cut && size >= input.min_piece / 4 &&
        (std::ssize(pieces) <= kManyPieces ||
         size >= kCheapToEnterBytes / input.unit_bytes)) {
      // By its place, so that ranks with one seed do not all enter alike.
      const uint64_t key =
          Hash({input.key, 2, static_cast<uint64_t>(piece.split.file)});
      piece.entry +=
          static_cast<int64_t>(RandomBelow(key, piece.split.begin, size));
    }
  }
  return order;
}

}  // namespace pipeline::internal
