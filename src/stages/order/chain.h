// The base of the stages of Repeat and Concatenate, which open one input after
// another. Each opening is called a link.

#ifndef PIPELINE_STAGES_ORDER_CHAIN_H_
#define PIPELINE_STAGES_ORDER_CHAIN_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "src/engine/op.h"
#include "src/stages/order/common_fields.h"

namespace pipeline::internal {

class ChainStage : public Stage {
 public:
  static constexpr const char* kLinkKey = "link";

  BlockPtr Next() final;
  bool done() const final { return link_ >= links_; }

 protected:
  // `state` is the op's own. The derived class's constructor must call Start().
  ChainStage(const Op& op, const CommonFields& fields, int64_t links,
             const StageState& state, const OpenArgs& args);
  void Start(const StageState& state);

  // May change the link's arguments, and returns its op.
  virtual const Op& Prepare(int64_t link, OpenArgs& args) = 0;
  // Called when a link ends, and returns the next one. `empty` is how many
  // links in a row have given no row.
  virtual int64_t Follow(int64_t link, int64_t /*empty*/) { return link + 1; }

 private:
  void OpenLink(const StageState& state);

  OpenArgs args_;
  CommonFields fields_;
  int64_t links_;
  bool follows_mix_;
  bool gave_;                // Whether this link has given a row.
  int64_t empty_links_ = 0;  // In a row.
  int64_t link_ = 0;
  std::optional<Input> input_;
  Position last_;  // In this link.
  // Of the earlier links.
  std::shared_ptr<const std::vector<MixTally>> earlier_;
};

// Which link gave the block, if the block comes straight from a ChainStage.
std::optional<int64_t> LinkOf(const Block& block);

// Repeats `input` endlessly on behalf of `mix`. Ranks rotate their shards from
// one repetition to the next, so that each gets some records even of an input
// that has fewer records than there are ranks.
OpPtr RepeatForMix(const OpInfo& mix, OpPtr input);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_CHAIN_H_
