// Files one after another. How they are grouped into pieces is only tuning: it
// shows neither in the order nor in the state.

#include <algorithm>
#include <deque>
#include <utility>

#include "src/stages/piece.h"
#include "src/stages/source.h"

namespace pipeline::internal {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10;
// Opening a file costs about as much as reading this many bytes of it.
constexpr size_t kBytesPerOpen = size_t{4} << 10;
// A compressed file decodes on one core. For others to help, they must get well
// into the files that follow.
constexpr size_t kCompressedDepth = 32;

class SequentialSource : public Stage {
 public:
  SequentialSource(const SourceOp& source, std::vector<int64_t> order,
                   const OpenArgs& args)
      : run_(source, args), order_(std::move(order)) {
    if (args.state.empty()) return;
    const Mark last = Mark::From(args.state.List(Trail::kKey), order_.size());
    next_ = std::find(order_.begin(), order_.end(), last.file) - order_.begin();
    AddPiece(last.at);
  }

  BlockPtr Next() override {
    BlockPtr block;
    // A piece that is resumed at its end is done without any task.
    while (!pieces_.empty()) {
      if (!block) block = pieces_.front().Pop();
      if (!pieces_.front().done()) break;
      pieces_.pop_front();
    }
    ReadAhead();
    return block;
  }

  bool done() const override {
    return pieces_.empty() && next_ == order_.size();
  }

 private:
  void AddPiece(std::optional<Bookmark> after) {
    std::vector<int64_t> files;
    for (size_t bytes = 0; bytes < kBlockBytes && next_ < order_.size();) {
      files.push_back(order_[next_++]);
      bytes += (*run_.source->files())[files.back()].size + kBytesPerOpen;
    }
    pieces_.emplace_back(run_, std::move(files), after, kBlockBytes);
  }

  void ReadAhead() {
    constexpr size_t kMostOpen = 64;
    const size_t width = std::min(2 * run_.context->threads() + 2, kMostOpen);
    while (pieces_.size() < width && next_ < order_.size()) {
      AddPiece(std::nullopt);
    }
    for (Piece& piece : pieces_) {
      const bool needed = &piece == &pieces_.front();
      const size_t depth = needed ? width : 1;
      piece.ReadAhead(piece.compressed() ? kCompressedDepth : depth, needed);
    }
  }

  SourceRun run_;
  std::vector<int64_t> order_;
  size_t next_ = 0;  // In `order_`: the first file that is in no piece.
  std::deque<Piece> pieces_;
};

}  // namespace

std::unique_ptr<Stage> OpenSequential(const SourceOp& source,
                                      std::vector<int64_t> order,
                                      const OpenArgs& args) {
  return std::make_unique<SequentialSource>(source, std::move(order), args);
}

}  // namespace pipeline::internal
