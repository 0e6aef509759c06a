#include "src/stages/order/draw_cursor.h"

#include <algorithm>
#include <span>

namespace pipeline::internal {

StageState DrawCursor::SaveAfter(size_t row) const {
  std::vector<const DrawCursor*> chain;
  for (const DrawCursor* link = this; link != nullptr;
       link = link->previous.get())
    chain.push_back(link);
  std::reverse(chain.begin(), chain.end());

  DrawSnapshot now = *snapshot;
  std::vector<size_t> taken(now.drawn.size());
  for (const DrawCursor* link : chain) {
    const size_t count = link == this ? row + 1 : link->picks->size();
    for (const int64_t lane : std::span(*link->picks).first(count)) {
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
  if (*std::max_element(now.members.begin(), now.members.end()) > 0)
    state.values[kMembersKey] = now.members;
  for (const Position& position : now.positions)
    state.inputs.push_back(position.Save());
  (*now.finish)(state, now.drawn);
  return state;
}

}  // namespace pipeline::internal
