// A decoder for which the first good record of a pass settles what the options
// leave open.

#ifndef PIPELINE_STAGES_COMMON_FIRST_RECORD_H_
#define PIPELINE_STAGES_COMMON_FIRST_RECORD_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "src/engine/transform.h"

namespace pipeline::internal {

class FirstRecordOp : public RowOp {
 public:
  // Gives the step for records like `first`, and throws Error if that one is no
  // good. With none, the step will see only records that it refuses.
  using Infer = std::function<std::shared_ptr<const Step>(
      const OpInfo& op, const Schema& fields,
      std::optional<std::string_view> first)>;

  // `field` holds the bytes to decode. Of `spec`, `bind` is not used. The
  // fields are known beforehand only if the first record `keeps_schema`.
  FirstRecordOp(OpInfo info, OpPtr input, std::string field,
                const Transform::Spec& spec, Infer infer, bool keeps_schema);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override { return upgrade_; }

  // The step that the block's first good record makes, or null.
  std::shared_ptr<const Step> InferBy(const Block& block) const;
  std::shared_ptr<const Step> Unsettled(const Schema& fields) const {
    return infer_(info(), fields, std::nullopt);
  }

 private:
  std::string field_;
  std::string arguments_;
  Upgrade upgrade_;
  Infer infer_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_FIRST_RECORD_H_
