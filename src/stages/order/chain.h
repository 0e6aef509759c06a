// Inputs that are opened one after another: what Repeat and Concatenate share.

#ifndef PIPELINE_STAGES_ORDER_CHAIN_H_
#define PIPELINE_STAGES_ORDER_CHAIN_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "src/engine/op.h"
#include "src/stages/order/common_fields.h"

namespace pipeline::internal {

// Each opening is a link.
class ChainStage : public Stage {
 public:
  static constexpr const char* kLinkKey = "link";

  BlockPtr Next() final;
  bool done() const final { return link_ >= links_; }

 protected:
  // `state` is the op's own. Start() must follow.
  ChainStage(const Op& op, const CommonFields& fields, int64_t links,
             const StageState& state, const OpenArgs& args);
  void Start(const StageState& state);

  // May change the link's arguments, and returns its op.
  virtual const Op& Prepare(int64_t link, OpenArgs& args) = 0;
  // After a link. `empty` is how many in a row have given nothing. Returns the
  // next link.
  virtual int64_t Follow(int64_t link, int64_t /*empty*/) { return link + 1; }

 private:
  void OpenLink(const StageState& state);

  Context* context_;
  PassOptions options_;
  CommonFields fields_;
  int64_t links_;
  bool follows_mix_;
  bool gave_;                // Any row, from this link.
  int64_t empty_links_ = 0;  // In a row.
  int64_t link_ = 0;
  std::optional<Input> input_;
  Position last_;                                         // In this link.
  std::shared_ptr<const std::vector<MixTally>> earlier_;  // In those before.
};

// The link that the block's rows are of, if it is straight from a ChainStage.
std::optional<int64_t> LinkOf(const Block& block);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_CHAIN_H_
