// The op behind Dataset::Pack(). Each of its two ways to fill rows is a stage.

#ifndef PIPELINE_STAGES_BATCH_PACK_H_
#define PIPELINE_STAGES_BATCH_PACK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "src/engine/per_schema.h"
#include "src/stages/batch/pack_layout.h"

namespace pipeline::internal {

class PackOp : public RegroupOp {
 public:
  PackOp(OpInfo info, OpPtr input, const std::vector<std::string>& fields,
         int64_t length, PackSplit split, const PackOptions& options);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  Upgrade SinceVersion1() const override { return {.options = {"pad"}}; }
  std::string Arguments() const override { return arguments_; }

  int64_t length() const { return length_; }
  const PackOptions& options() const { return options_; }
  const PerSchema<PackLayout>& layouts() const { return layouts_; }
  // The fields whose padding a stage downstream wants marked.
  std::vector<std::string> MarkedFields(const OpenArgs& args) const;

 private:
  std::string arguments_;
  int64_t length_;
  PackSplit split_;
  PackOptions options_;
  PerSchema<PackLayout> layouts_;
};

std::unique_ptr<Stage> OpenSplittingPack(const PackOp& op,
                                         const OpenArgs& args);
std::unique_ptr<Stage> OpenBestFitPack(const PackOp& op, const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_PACK_H_
