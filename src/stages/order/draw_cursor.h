// The positions of the stage in draw.h.

#ifndef PIPELINE_STAGES_ORDER_DRAW_CURSOR_H_
#define PIPELINE_STAGES_ORDER_DRAW_CURSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "src/stages/order/draw.h"

namespace pipeline::internal {

// Where all lanes stand.
struct DrawSnapshot {
  int64_t draws = 0;
  std::vector<Position> positions{};
  std::vector<int64_t> drawn{};
  std::vector<int64_t> members{};
  std::vector<int64_t> ended{};
  std::vector<int64_t> lengths{};  // Empty unless it draws by length.
  std::shared_ptr<const FinishDrawState> finish{};
};

// It holds only what its block changed, and points to the previous cursor, so
// lanes that were not drawn add nothing to its cost.
struct DrawCursor : Cursor {
  StageState SaveAfter(size_t row) const override {
    std::vector<const DrawCursor*> chain;
    for (const DrawCursor* link = this; link != nullptr;
         link = link->previous.get())
      chain.push_back(link);
    std::ranges::reverse(chain);

    DrawSnapshot now = *snapshot;
    std::vector<size_t> taken(now.drawn.size());
    for (const DrawCursor* link : chain) {
      const size_t count = link == this ? row + 1 : link->picks->size();
      for (size_t i = 0; i < count; ++i) {
        const int64_t lane = (*link->picks)[i];
        if (!now.lengths.empty()) now.lengths[lane] += link->lengths[i];
        ++taken[lane];
        ++now.drawn[lane];
        ++now.draws;
      }
      for (const auto& [lane, first] : link->firsts) {
        if (const size_t given = std::exchange(taken[lane], 0); given > 0)
          now.positions[lane] = {first.cursor, first.row + given - 1};
      }
    }

    StageState state = {{{kDrawsKey, {now.draws}},
                         {kEndedKey, now.ended},
                         {kDrawnKey, now.drawn}}};
    if (*std::ranges::max_element(now.members) > 0)
      state.values[kMembersKey] = now.members;
    if (!now.lengths.empty()) state.values[kLengthsKey] = now.lengths;
    for (const Position& position : now.positions)
      state.inputs.push_back(position.Save());
    (*now.finish)(state, (*picks)[row]);
    return state;
  }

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
  std::vector<int64_t> lengths;  // Each row's, if it draws by length.
  // The lanes that were drawn, each with the position after its first row. A
  // lane's rows all come from one block.
  std::vector<std::pair<size_t, Position>> firsts;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_DRAW_CURSOR_H_
