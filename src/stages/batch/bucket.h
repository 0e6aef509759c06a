// The op that sorts rows into buckets by length. bucket_stage.cc runs it.

#ifndef PIPELINE_STAGES_BATCH_BUCKET_H_
#define PIPELINE_STAGES_BATCH_BUCKET_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "src/stages/batch/batch_layout.h"
#include "src/stages/common/scalar_key.h"

namespace pipeline::internal {

class BucketOp : public RegroupOp {
 public:
  BucketOp(OpInfo info, OpPtr input, RowMapping rows,
           const std::vector<std::string>& fields,
           std::vector<LengthLimit> boundaries, std::vector<int64_t> sizes,
           const BucketOptions& options);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override {
    return {.options = {"pad", "axis"}};
  }

  // The size of every bucket that can fill, or -1 if they differ.
  int64_t size() const { return size_; }

 private:
  friend class BucketStage;

  std::unique_ptr<Stage> OpenBuckets(const OpenArgs& args) const;
  BatchFrame FrameOf(size_t bucket) const;

  int64_t size_;
  std::vector<LengthLimit> boundaries_;
  // If it only groups, a last bucket of size 1 takes the damaged rows.
  std::vector<int64_t> sizes_;
  int64_t max_wait_;
  bool pad_to_boundary_;
  bool drop_remainder_;
  std::string arguments_;
  PerSchema<ScalarKey> keys_;
  std::optional<PerSchema<BatchLayout>> layouts_;  // Unless it only groups.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_BUCKET_H_
