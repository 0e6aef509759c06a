// What BatchOptions mean for given fields, and making a batch by them.

#ifndef PIPELINE_STAGES_BATCH_BATCH_LAYOUT_H_
#define PIPELINE_STAGES_BATCH_BATCH_LAYOUT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/batching.h"
#include "pipeline/internal/call_reader.h"
#include "src/collate/fill.h"
#include "src/data/op_info.h"
#include "src/engine/per_schema.h"
#include "src/stages/batch/regroup.h"
#include "src/stages/common/length_axis.h"

namespace pipeline::internal {

// What may differ from one batch of a stage to the next.
struct BatchFrame {
  size_t size = 0;  // With `valid`, rows of padding fill it to this size.
  // What its variable axes are padded to, in place of their largest.
  std::optional<int64_t> length{};
};

class BatchLayout {
 public:
  struct Spec {
    BatchOptions options;
    int64_t size = -1;  // The rows of a full batch, or -1 if that varies.
    // The fields that give a record its length.
    std::vector<std::string> length_fields{};
    std::optional<int64_t> axis{};
  };

  // The options as the end of an op's arguments. Throws InvalidArgument if they
  // could fit no fields.
  static std::string Describe(const BatchOptions& options);
  // Likewise, as their beginning.
  static std::string DescribeFields(const std::vector<std::string>& fields);

  // The layouts for the rows of `input`.
  static PerSchema<BatchLayout> For(const Op& input, Spec spec);

  // Throws InvalidArgument if the options do not fit the fields. Fields that
  // are `inferred` from a callback's result have only variable axes, though
  // their sizes may never vary.
  BatchLayout(const Schema& input, bool inferred, const Roles& roles,
              const Spec& spec);

  // Changes the roles of a batching stage's input into its own.
  static void UpdateRoles(const Op& input, const BatchOptions& options,
                          Roles& roles);

  // The input's fields, then ragged shapes, lengths, masks and `valid`.
  const SchemaPtr& schema() const { return schema_; }

  // The largest size of the length fields, each on its length axis.
  int64_t Length(RowRef row) const {
    int64_t length = 0;
    for (const Measure& measure : measures_) {
      length = std::max(length, measure.Of(row));
    }
    return length;
  }
  // Length() of each row. That of a tombstone means nothing.
  void GetLengths(const Block& block, std::vector<int64_t>& lengths) const;
  // What a batch is padded to if this is its longest row.
  int64_t PaddedLength(RowRef row) const;

  // Makes the first row that is too large for a fixed shape a tombstone.
  void MarkMisfit(Block& rows, const BatchFrame& frame, const OpInfo& op) const;
  // A block whose only row is the batch of the first `count` rows.
  // `scattered` has where they came from, if they were gathered.
  Block Fill(Block& rows, size_t count, const BatchFrame& frame,
             const FillContext& context,
             std::span<const RowRef> scattered = {}) const;
  // MarkMisfit() and Fill(), for rows that are out of their order. If one does
  // not fit, the result is only its tombstone, since a state cannot point
  // inside such a batch. The op's deferred() transforms are applied to the rows
  // first.
  Block Gather(std::span<const RowRef> rows, const BatchFrame& frame,
               const RegroupOp& op, Context& context, int64_t epoch) const;

  // The batch with no valid row that Even::kPad sends, for records of these
  // shapes.
  Block PaddingBatch(const SchemaPtr& input, std::span<const Shape> shapes,
                     const std::function<BatchFrame(int64_t)>& frame_for,
                     BufferPool& pool) const;

 private:
  enum class Form : uint8_t { kPadded, kRagged, kCumulative };
  struct Measure {
    size_t field;
    size_t axis;

    int64_t Of(RowRef row) const {
      return row.block->view(field).length(row.row, axis);
    }
  };

  void ChooseForms(const Schema& input, const Roles& roles,
                   const BatchOptions& options);
  size_t PaddedFieldIndex(const Schema& input, const std::string& name,
                          std::string_view option) const;
  void CheckUnpadded(const Schema& input,
                     const std::vector<FieldFill>& fills) const;
  void ChoosePadding(const Schema& input, const Roles& roles,
                     const BatchOptions& options);
  // Looks at the fields for which `varies` is true. Throws if several integer
  // fields would share the default padding, or labels lack their own.
  void CheckAmbiguity(const Schema& input,
                      const std::function<bool(size_t)>& varies) const;
  void ChooseShapes(const Schema& input, const BatchOptions& options);
  void ChooseSchema(const Schema& input, const Spec& spec);
  std::vector<Padding> PaddingsTo(int64_t length) const;

  bool inferred_;
  bool has_shapes_;
  bool valid_;
  int64_t max_batch_bytes_;
  std::vector<Form> forms_;  // These two have one entry per input field.
  std::vector<Padding> paddings_;
  std::vector<Measure> measures_;
  std::vector<size_t> ragged_;  // Indices of input fields.
  std::vector<size_t> lengths_;
  std::vector<size_t> masks_;
  std::vector<size_t> unset_;      // Integers that were given no padding.
  std::vector<size_t> features_;   // Whisper's, if 0 would pass for sound.
  std::vector<size_t> class_ids_;  // Images' masks, likewise.
  std::vector<size_t> labels_;     // Labels that were given none of their own.
  SchemaPtr schema_;
};

// A batching op fills for the Loader's GPU, unless a later op reads its values.
inline FillContext FillContextFor(const Op& op, const Context& context) {
  const std::optional<DeviceTarget>& device = context.device();
  return {device && device->producer == &op ? *device->backend : CpuBackend(),
          context.pool(), &context.executor()};
}

// For the factories of the batching stages.
BatchOptions ReadBatchOptions(CallReader& call);

// What a batching op opens for PassOptions' `padding_only`. `frame_for` gives
// the frame of a batch whose records have some length.
std::unique_ptr<Stage> OpenPaddingBatch(
    const Op& op, const PerSchema<BatchLayout>& layouts,
    std::function<BatchFrame(int64_t length)> frame_for, const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_BATCH_LAYOUT_H_
