#include "src/stages/order/chain.h"

#include <utility>

#include "src/engine/op_metrics.h"

namespace pipeline::internal {
namespace {

struct LinkCursor : Cursor {
  StageState SaveAfter(size_t row) const override {
    StageState state = {{{ChainStage::kLinkKey, {link}}},
                        {Position{rows, row}.Save()}};
    if (earlier) {
      state.tallies = state.Tallies();
      AddTallies(*earlier, state.tallies);
    }
    return state;
  }

  int64_t link = 0;
  std::shared_ptr<const Cursor> rows;
  std::shared_ptr<const std::vector<MixTally>> earlier;
};

}  // namespace

ChainStage::ChainStage(const Op& op, const CommonFields& fields, int64_t links,
                       const StageState& state, const OpenArgs& args)
    : args_(args.ForLater()),
      fields_(fields),
      links_(links),
      follows_mix_(HasMix(op)),
      gave_(!state.empty()) {
  if (gave_) link_ = state.Number(kLinkKey, links - 1);
}

void ChainStage::Start(const StageState& state) {
  if (!done()) OpenLink(state.Input());
  args_.resume.rereading = false;
}

void ChainStage::OpenLink(const StageState& state) {
  OpenArgs args = args_.ForBranch(state, link_);
  args.order.passes = 1;
  const Op& op = Prepare(link_, args);
  input_.emplace(op, args);
}

BlockPtr ChainStage::Next() {
  if (done()) return nullptr;
  if (const BlockPtr rows = input_->Next()) {
    gave_ = true;
    last_ = rows->After(rows->rows() - 1);
    auto block = std::make_shared<Block>(fields_.Conform(*rows));
    const auto cursor = std::make_shared<LinkCursor>();
    cursor->link = link_;
    cursor->rows = rows->cursor;
    cursor->earlier = earlier_;
    block->cursor = cursor;
    return block;
  }
  if (!input_->done()) return nullptr;
  if (follows_mix_) {
    std::vector<MixTally> sums = std::exchange(last_, {}).Save().Tallies();
    if (earlier_) AddTallies(*earlier_, sums);
    earlier_ = std::make_shared<const std::vector<MixTally>>(std::move(sums));
  }
  empty_links_ = std::exchange(gave_, false) ? 0 : empty_links_ + 1;
  link_ = Follow(link_, empty_links_);
  if (!done()) OpenLink({});
  // Have the driver poll again, after it has served the other stages.
  args_.context.Wake();
  return nullptr;
}

std::optional<int64_t> LinkOf(const Block& block) {
  const auto* cursor = dynamic_cast<const LinkCursor*>(block.cursor.get());
  return cursor != nullptr ? std::optional(cursor->link) : std::nullopt;
}

}  // namespace pipeline::internal
