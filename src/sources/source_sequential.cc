// Extents one after another. How they are grouped and cut into pieces is only
// tuning: it does not show in the order.

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "src/sources/piece.h"
#include "src/sources/source.h"

namespace pipeline::internal {
namespace {

class SequentialSource : public Stage {
 public:
  SequentialSource(const SourceOp& source, std::vector<Extent> plan,
                   const OpenArgs& args)
      : run_(source, args),
        plan_(std::move(plan)),
        storage_(run_,
                 std::min(std::clamp<size_t>(args.context.threads() + 1, 3, 16),
                          plan_.size() + 1),
                 kHeadBytesKept) {
    if (args.state.empty()) return;
    last_ = Mark::From(args.state.List(Trail::kKey), plan_.size());
    next_ = last_.extent;
    AddPiece(last_.at, true);
  }

  BlockPtr Next() override {
    BlockPtr block;
    // A piece that is resumed at its end is done without any task.
    while (!pieces_.empty()) {
      Piece& piece = *pieces_.front().piece;
      if (!block && (block = piece.Pop())) {
        last_ = static_cast<const Trail&>(*block->cursor).marks.back();
      }
      if (!piece.done()) break;
      FinishPiece();
    }
    ReadAhead(!block);
    return block;
  }

  bool done() const override {
    return pieces_.empty() && next_ == std::ssize(plan_);
  }

 private:
  static constexpr size_t kBlockBytes = size_t{256} << 10;
  static constexpr int64_t kPieceBytes = int64_t{4} << 20;
  // Opening a file costs about as much as reading this many bytes of it.
  static constexpr size_t kBytesPerOpen = size_t{4} << 10;
  // A piece is read by one core. For others to help, they must get well into
  // the pieces that follow.
  static constexpr size_t kFullDepth = 32;

  struct Entry {
    std::shared_ptr<Piece> piece;
    int64_t extent;  // Its first.
    bool provisional_end;
  };

  int64_t EndOf(const Extent& extent) const {
    return std::min(extent.end, (*run_.source->files())[extent.file].size);
  }

  // The next cut after `offset`, if it leaves enough for another piece.
  std::optional<int64_t> CutAfter(const Extent& extent, int64_t offset) const {
    const int64_t cut = (offset / kPieceBytes + 1) * kPieceBytes;
    if (!run_.source->can_cut() || cut + kPieceBytes / 2 > EndOf(extent))
      return std::nullopt;
    return cut;
  }

  void AddPiece(std::optional<Bookmark> after, bool may_cut) {
    Assignment todo = {{next_, after}, {plan_[next_]}};
    Extent& first = todo.extents[0];
    const bool in_parts = cut_.has_value();
    first.begin = cut_.value_or(first.begin);
    cut_ = may_cut ? CutAfter(first, after ? after->offset : first.begin)
                   : std::nullopt;
    if (cut_) {
      first.end = *cut_;
      todo.provisional_end = true;
    } else {
      ++next_;
      if (!in_parts) AddSmallExtents(todo);
    }
    const int64_t extent = todo.after.extent;
    pieces_.push_back(
        {std::make_shared<Piece>(run_, storage_, std::move(todo), kBlockBytes),
         extent, cut_.has_value()});
  }

  void AddSmallExtents(Assignment& todo) {
    for (size_t bytes = 0; next_ < std::ssize(plan_);) {
      bytes += EndOf(todo.extents.back()) - todo.extents.back().begin +
               kBytesPerOpen;
      if (bytes >= kBlockBytes || CutAfter(plan_[next_], plan_[next_].begin))
        break;
      todo.extents.push_back(plan_[next_++]);
    }
  }

  // Unless it ended where the next piece began, what was read beyond is void.
  void FinishPiece() {
    const Entry front = std::move(pieces_.front());
    pieces_.pop_front();
    const ExtentReader::Outcome outcome = front.piece->outcome();
    if (!front.provisional_end || outcome == ExtentReader::Outcome::kMetCut)
      return;
    for (Entry& entry : pieces_) run_.context->Retire(std::move(entry.piece));
    pieces_.clear();
    cut_.reset();
    next_ = front.extent;
    if (outcome == ExtentReader::Outcome::kFileEnded) {
      ++next_;
    } else {
      AddPiece(last_.extent == next_ ? last_.at : std::nullopt, false);
    }
  }

  // Starts downloads in order, and returns how many pieces have theirs.
  size_t Announce() {
    constexpr size_t kMostAnnounced = 256;
    int64_t bytes = 0;
    for (size_t i = 0;; ++i) {
      if (i == pieces_.size()) {
        if (i == kMostAnnounced || next_ == std::ssize(plan_)) return i;
        AddPiece(std::nullopt, true);
      }
      Piece& piece = *pieces_[i].piece;
      bytes += piece.footprint();
      if (i > 0 && bytes > storage_.capacity()) return i;
      if (!piece.Announce()) return std::max<size_t>(i, 1);
    }
  }

  // Reading far ahead wastes the cache, so plain files are only if `starved`.
  void ReadAhead(bool starved) {
    constexpr size_t kMostOpen = 64;
    constexpr size_t kOpenOnSlowDisk = 16;
    const bool slow_disk = storage_.slow() && !storage_.remote();
    size_t width = std::clamp(2 * run_.context->threads() + 2,
                              slow_disk ? kOpenOnSlowDisk : 1, kMostOpen);
    if (storage_.remote()) width = std::min(width, Announce());
    while (pieces_.size() < width && next_ < std::ssize(plan_))
      AddPiece(std::nullopt, true);
    for (size_t i = 0; i < std::min(width, pieces_.size()); ++i) {
      Piece& piece = *pieces_[i].piece;
      const bool deep = piece.compressed() ||
                        (starved && (slow_disk || i < run_.context->threads()));
      piece.ReadAhead(deep ? kFullDepth : (i == 0 ? width : 1), i == 0);
    }
  }

  SourceRun run_;
  std::vector<Extent> plan_;
  Storage storage_;
  int64_t next_ = 0;  // In `plan_`: the first extent that is not all in pieces.
  std::optional<int64_t>
      cut_;    // Where its next piece begins, if it has had one.
  Mark last_;  // Of the last row given.
  std::deque<Entry> pieces_;
};

}  // namespace

std::unique_ptr<Stage> OpenSequential(const SourceOp& source,
                                      std::vector<Extent> plan,
                                      const OpenArgs& args) {
  return std::make_unique<SequentialSource>(source, std::move(plan), args);
}

}  // namespace pipeline::internal
