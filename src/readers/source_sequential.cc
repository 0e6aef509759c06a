// Reads splits one after another. To use several cores it groups small splits
// into one piece, and cuts large ones provisionally. Neither changes the order.

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "src/readers/source.h"
#include "src/readers/split_prefetcher.h"

namespace pipeline::internal {
namespace {

class SequentialSource : public Stage {
 public:
  SequentialSource(const SourceOp& source, std::vector<FileSplit> plan,
                   const OpenArgs& args)
      : run_(source, args),
        block_(BlockSize::Within(run_.budget, kBlockBytes, 16)),
        plan_(std::move(plan)),
        storage_(run_,
                 std::min(std::clamp<size_t>(args.context.threads() + 1, 3, 16),
                          plan_.size() + 1),
                 kHeadBytesKept) {
    if (args.state.empty()) return;
    const SplitPosition last =
        SplitPosition::From(args.state.List(SplitCursor::kKey), plan_.size());
    next_ = last.split;
    AddPiece({.after = last});
  }

  BlockPtr Next() override {
    BlockPtr block;
    // A piece that is resumed at its end is done without any task.
    while (!pieces_.empty()) {
      SplitPrefetcher& piece = *pieces_.front().piece;
      if (!block) block = piece.Pop();
      if (!piece.done()) break;
      FinishPiece();
    }
    if (block)
      small_records_ = block->bytes() / block->rows() < 2 * kBlockBytes;
    ReadAhead(!block);
    return block;
  }

  bool done() const override {
    return pieces_.empty() && next_ == std::ssize(plan_);
  }

 private:
  static constexpr size_t kBlockBytes = size_t{256} << 10;
  static constexpr int64_t kUsualPieceBytes = int64_t{4} << 20;
  static constexpr int64_t kMaxPieceBytes = int64_t{1} << 40;
  // Opening a file costs about as much as reading this many bytes of it.
  static constexpr size_t kBytesPerOpen = size_t{4} << 10;
  // One core reads a piece. Other cores can only help by reading far into the
  // pieces that follow.
  static constexpr size_t kFullDepth = 32;

  struct Entry {
    std::shared_ptr<SplitPrefetcher> piece;
    int64_t split;  // Its first split, in `plan_`.
    bool provisional_begin;
    std::optional<int64_t> cut;  // Its end, if that is provisional.
  };

  // The next cut after `offset`, if it leaves enough for another piece.
  std::optional<int64_t> CutAfter(const FileSplit& split,
                                  int64_t offset) const {
    const int64_t cut =
        (offset + piece_bytes_) / kUsualPieceBytes * kUsualPieceBytes;
    if (!run_.source->can_cut() ||
        cut + piece_bytes_ / 2 > run_.source->EndOf(split))
      return std::nullopt;
    return cut;
  }

  // Adds the next piece. `range` may say where in its first split it starts.
  void AddPiece(ReadRange range = {}) {
    const int64_t split = range.after.split = next_;
    FileSplit& first = range.splits.emplace_back(plan_[next_]);
    const bool in_parts = range.provisional_begin = cut_.has_value();
    first.begin = cut_.value_or(first.begin);
    cut_ =
        CutAfter(first, range.after.at ? range.after.at->offset : first.begin);
    range.reach = piece_bytes_ / 4;
    if (cut_) {
      first.end = *cut_;
      range.provisional_end = true;
    } else {
      ++next_;
      if (!in_parts) AddSmallSplits(range);
    }
    pieces_.push_back({std::make_shared<SplitPrefetcher>(
                           run_, storage_, std::move(range), block_),
                       split, in_parts, cut_});
  }

  void AddSmallSplits(ReadRange& range) {
    for (size_t bytes = 0; next_ < std::ssize(plan_);) {
      bytes += run_.source->EndOf(range.splits.back()) -
               range.splits.back().begin + kBytesPerOpen;
      if (bytes >= block_.bytes || CutAfter(plan_[next_], plan_[next_].begin))
        break;
      range.splits.push_back(plan_[next_++]);
    }
  }

  // Drops the first piece. Unless it ended where the next one began, the later
  // pieces are discarded and read again.
  void FinishPiece() {
    const Entry front = std::move(pieces_.front());
    pieces_.pop_front();
    using enum SplitReader::Outcome;
    const SplitReader::Outcome outcome = front.piece->outcome();
    if (outcome == kNoStart) {
      piece_bytes_ = std::min(2 * piece_bytes_, kMaxPieceBytes);
    } else if (!front.cut) {
      return;
    } else if (outcome != kFileEnded) {
      stopped_at_ = front.piece->stopped_at();
      AdaptPieces(stopped_at_.offset - *front.cut, outcome == kMissedCut);
      if (outcome == kMetCut) return;
    }
    for (Entry& entry : pieces_) run_.context->Retire(std::move(entry.piece));
    pieces_.clear();
    cut_.reset();
    next_ = front.split;
    if (outcome == kFileEnded) {
      ++next_;
    } else {
      AddPiece({.after = {.at = stopped_at_}, .skips_first = false});
    }
  }

  // The bytes from a cut to the next record are read three times, so pieces
  // grow with the records, and shrink again after an odd large one.
  void AdaptPieces(int64_t bytes_past_cut, bool missed) {
    constexpr int64_t kPiecePerWaste = 16;
    piece_bytes_ = std::clamp(
        std::max(missed ? 2 * piece_bytes_ : piece_bytes_ / 4 * 3,
                 kPiecePerWaste * std::min(bytes_past_cut, kMaxPieceBytes)),
        kUsualPieceBytes, kMaxPieceBytes);
  }

  // Starts downloads in order, and returns for how many pieces it did.
  size_t StartDownloads() {
    constexpr size_t kMaxDownloading = 256;
    int64_t bytes = 0;
    for (size_t i = 0;; ++i) {
      if (i == pieces_.size()) {
        if (i == kMaxDownloading || next_ == std::ssize(plan_)) return i;
        AddPiece();
      }
      SplitPrefetcher& piece = *pieces_[i].piece;
      bytes += piece.footprint();
      if (i > 0 && bytes > storage_.capacity()) return i;
      if (!piece.StartDownloads()) return std::max<size_t>(i, 1);
    }
  }

  // Reading far ahead wastes the CPU's cache, so for plain files it is done
  // only if the consumer is `starved`. From a server, it makes room for more
  // downloads.
  void ReadAhead(bool starved) {
    constexpr size_t kOpenIfSlow = 16;
    const bool slow = storage_.slow();
    size_t width =
        std::max(2 * run_.context->threads() + 2, slow ? kOpenIfSlow : 1);
    // Each open piece has a buffer.
    width = std::min(width, run_.budget.limit() / 8 / block_.bytes + 1);
    if (storage_.remote()) width = std::min(width, StartDownloads());
    while (pieces_.size() < width && next_ < std::ssize(plan_)) AddPiece();
    for (size_t i = 0; i < std::min(width, pieces_.size()); ++i) {
      // Among large records most cuts fail, and the read would be discarded.
      if (i > 0 && pieces_[i].provisional_begin && !small_records_) continue;
      SplitPrefetcher& piece = *pieces_[i].piece;
      const bool deep = piece.compressed() ||
                        (starved && (slow || i < run_.context->threads()));
      piece.ReadAhead(deep ? kFullDepth : (i == 0 ? width : 1), i == 0);
    }
  }

  SourceRun run_;
  const BlockSize block_;
  std::vector<FileSplit> plan_;
  Storage storage_;
  // The first split of `plan_` that is not yet fully covered by pieces.
  int64_t next_ = 0;
  // Where that split's next piece begins, if it already has one.
  std::optional<int64_t> cut_;
  int64_t piece_bytes_ = kUsualPieceBytes;
  Bookmark stopped_at_;         // The record after the last finished piece.
  bool small_records_ = false;  // In the latest block.
  std::deque<Entry> pieces_;
};

}  // namespace

std::unique_ptr<Stage> OpenSequential(const SourceOp& source,
                                      std::vector<FileSplit> plan,
                                      const OpenArgs& args) {
  return std::make_unique<SequentialSource>(source, std::move(plan), args);
}

}  // namespace pipeline::internal
