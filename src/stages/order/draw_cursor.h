// The cursor of a stage that draws from lanes. It holds only what its block
// changed, and points to the previous cursor, so lanes that were not drawn add
// nothing to its cost.

#ifndef PIPELINE_STAGES_ORDER_DRAW_CURSOR_H_
#define PIPELINE_STAGES_ORDER_DRAW_CURSOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "src/data/position.h"

namespace pipeline::internal {

// The keys of its position. The lanes' positions are the inputs.
inline constexpr const char* kDrawsKey = "draws";
inline constexpr const char* kEndedKey = "ended";
inline constexpr const char* kDrawnKey = "drawn";
inline constexpr const char* kMembersKey = "members";

// Adds the op's own values to a position, given how many rows each lane gave.
using FinishDrawState =
    std::function<void(StageState&, const std::vector<int64_t>&)>;

// Where all lanes stand.
struct DrawSnapshot {
  int64_t draws = 0;
  std::vector<Position> positions{};
  std::vector<int64_t> drawn{};
  std::vector<int64_t> members{};
  std::vector<int64_t> ended{};
  std::shared_ptr<const FinishDrawState> finish{};
};

struct DrawCursor : Cursor {
  StageState SaveAfter(size_t row) const override;

  // Whether the next block's cursor should start from a new snapshot.
  bool IsLongChain() const {
    constexpr size_t kMaxLinks = 256;  // They are destroyed by recursion.
    return links == kMaxLinks || rows >= snapshot->positions.size();
  }

  std::shared_ptr<const DrawSnapshot> snapshot;
  std::shared_ptr<const DrawCursor> previous;  // Null just after the snapshot.
  size_t links = 0;  // The blocks since the snapshot, with this one.
  size_t rows = 0;   // Their rows.
  // Each row's lane.
  std::shared_ptr<const std::vector<int64_t>> picks;
  // The lanes that were drawn, each with the position after its first row. A
  // lane's rows all come from one block.
  std::vector<std::pair<size_t, Position>> firsts;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_DRAW_CURSOR_H_
