#include "src/sharding/assign_splits.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "src/base/random.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kMinPieceBytes = int64_t{32} << 10;
constexpr int64_t kMaxPieceBytes = int64_t{64} << 20;
constexpr int64_t kMaxPieces = int64_t{1} << 20;

class SplitAssigner {
 public:
  explicit SplitAssigner(const AssignmentInput& input)
      : in_(&input),
        total_(std::accumulate(input.sizes.begin(), input.sizes.end(),
                               int64_t{0})) {
    MakePieces();
  }

  std::vector<FileSplit> AssignSplits() && {
    if (in_->world == 1) return std::move(pieces_);
    if (!in_->can_cut && !in_->exact) {
      if (auto whole_files = AssignWholeFiles()) return *std::move(whole_files);
    }
    return AssignByLength();
  }

 private:
  int64_t SizeOf(const FileSplit& piece) const {
    return std::min(piece.end, in_->sizes[piece.file]) - piece.begin;
  }

  void MakePieces() {
    const int64_t unit = in_->unit_bytes;
    const int64_t target =
        std::max({std::min(total_ / in_->world / kMaxInterleavedSplits,
                           kMaxPieceBytes / unit),
                  kMinPieceBytes / unit, total_ / kMaxPieces, in_->min_piece,
                  int64_t{1}});
    pieces_.reserve(in_->sizes.size());
    for (int32_t file = 0; file < std::ssize(in_->sizes); ++file) {
      const int64_t size = in_->sizes[file];
      const int64_t count =
          in_->key && in_->can_cut
              ? std::max<int64_t>((size + target / 2) / target, 1)
              : 1;
      for (int64_t i = 0; i < count; ++i) {
        pieces_.push_back(
            {.file = file,
             .begin = size / count * i,
             .end = i + 1 < count ? size / count * (i + 1) : FileSplit::kEnd});
      }
    }
    if (in_->key) Permute(pieces_, *in_->key);
  }

  // Gives each file to the least loaded rank. Nothing if the result is uneven.
  std::optional<std::vector<FileSplit>> AssignWholeFiles() const {
    using Load = std::pair<int64_t, int64_t>;  // Bytes and rank.
    if (std::ssize(pieces_) < in_->world) return std::nullopt;
    std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
    for (int64_t rank = 0; rank < in_->world; ++rank) loads.emplace(0, rank);
    std::vector<FileSplit> mine;
    int64_t max_load = 0;
    for (const FileSplit& piece : pieces_) {
      const auto [bytes, rank] = loads.top();
      loads.pop();
      loads.emplace(bytes + SizeOf(piece), rank);
      max_load = std::max(max_load, bytes + SizeOf(piece));
      if (rank == in_->rank) mine.push_back(piece);
    }
    const int64_t share = total_ / in_->world;
    if (max_load > share + share / 5 || loads.top().first < share - share / 5) {
      return std::nullopt;
    }
    return mine;
  }

  // With the pieces laid end to end, each rank takes an equal length.
  std::vector<FileSplit> AssignByLength() const {
    const int64_t low = CutBefore(in_->rank);
    const int64_t high = CutBefore(in_->rank + 1);
    const bool last = in_->rank + 1 == in_->world;
    std::vector<FileSplit> mine;
    int64_t start = 0;
    for (const FileSplit& piece : pieces_) {
      const int64_t size = SizeOf(piece);
      const int64_t from = std::max<int64_t>(low - start, 0);
      const int64_t to = std::min(high - start, size);
      if (from < to) {
        mine.push_back(PartOf(piece, from, to));
      } else if (size == 0 && start >= low && (start < high || last)) {
        mine.push_back(piece);
      }
      start += size;
    }
    return mine;
  }

  // Where this rank's share begins. If files cannot be cut, that moves to the
  // edge of a file when one is near.
  int64_t CutBefore(int64_t rank) const {
    const int64_t share = total_ / in_->world;
    const int64_t cut = ShareBefore(total_, rank, in_->world);
    if (in_->can_cut) return cut;
    int64_t start = 0;
    for (const FileSplit& piece : pieces_) {
      const int64_t end = start + SizeOf(piece);
      if (cut < end) {
        const int64_t edge = cut - start <= end - cut ? start : end;
        return std::abs(edge - cut) <= share / 10 ? edge : cut;
      }
      start = end;
    }
    return cut;
  }

  FileSplit PartOf(FileSplit piece, int64_t from, int64_t to) const {
    const int64_t size = SizeOf(piece);
    if (in_->can_cut) {
      if (to < size) piece.end = piece.begin + to;
      piece.begin += from;
    } else {
      const auto scale = [size](__int128_t place) {
        return static_cast<int32_t>(place * StreamSlice::kWhole / size);
      };
      piece.slice = {scale(from), scale(to)};
    }
    return piece;
  }

  const AssignmentInput* in_;
  int64_t total_;
  std::vector<FileSplit> pieces_;
};

}  // namespace

std::vector<FileSplit> AssignSplits(const AssignmentInput& input) {
  return SplitAssigner(input).AssignSplits();
}

}  // namespace pipeline::internal
