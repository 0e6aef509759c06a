// What PackOptions mean for given fields, and making packed rows by them.

#ifndef PIPELINE_STAGES_BATCH_PACK_LAYOUT_H_
#define PIPELINE_STAGES_BATCH_PACK_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/batching.h"
#include "src/data/op_info.h"
#include "src/stages/batch/regroup.h"

namespace pipeline::internal {

// A part of a record along its first axis. It is never empty.
struct Segment {
  RowRef record;
  int64_t begin = 0;
  int64_t size = 0;
  bool last = true;  // No later row has a part of the record.
};

struct PackPlan {
  std::vector<Segment> segments;
  std::vector<size_t> row_ends;  // In `segments`.

  size_t rows() const { return row_ends.size(); }
  std::span<const Segment> Row(size_t row) const {
    return {segments.data() + (row > 0 ? row_ends[row - 1] : 0),
            segments.data() + row_ends[row]};
  }
};

// The field's role, with what a scalar's becomes. `input` is null if unknown.
Role RoleToPack(const Schema* input, const Roles& roles,
                const std::string& name);

// The field's own padding value, or else the one for all fields, or else what
// an earlier stage padded it with. Nothing if it has none of those. The one for
// all fields is a token, so labels and scalars do not take it.
std::optional<Scalar> PackPadding(const PackOptions& options, const Role& role,
                                  const std::string& name);

class PackLayout {
 public:
  // Throws InvalidArgument if the options do not fit the fields.
  PackLayout(const Schema& input, const Roles& roles,
             const std::vector<std::string>& fields, int64_t length,
             const PackOptions& options);

  // The input's fields, then positions, segments and cumulative lengths.
  const SchemaPtr& schema() const { return schema_; }

  // The size of the record's first axis, or -1 if its fields disagree.
  int64_t Length(RowRef record) const {
    const int64_t length = LengthOf(record, arrays_[0]);
    for (size_t i = 1; i < arrays_.size(); ++i) {
      if (LengthOf(record, arrays_[i]) != length) return -1;
    }
    return length;
  }
  // Length() of each row. That of a tombstone means nothing.
  void GetLengths(const Block& block, std::vector<int64_t>& lengths) const;
  // Whether the record has labels, of which a row would keep none.
  bool TruncatingLosesLabels(RowRef record) const;
  // The error's message for a record whose fields disagree.
  std::string Disagreement(RowRef record) const;

  // How many rows make a block of a good size.
  size_t RowsPerBlock(RowRef record) const;

  // Stops with a tombstone at a row whose records' other axes differ. The
  // `marked` fields are padded with kIgnoredLabel.
  Block Fill(const PackPlan& plan, std::span<const std::string> marked,
             const OpInfo& op, Context& context) const;

 private:
  struct Packed {
    Field field;
    Tensor padding;
    std::optional<Tensor> first{};
  };

  static int64_t LengthOf(RowRef record, size_t i) {
    return record.block->view(i).length(record.row);
  }
  // Notes which records end in the row. Once it is delivered, they are no
  // longer put back into a queue.
  static void NoteEnded(const Address& address, std::span<const Segment> row,
                        UndeliveredRecords& undelivered);
  // The record's shape, with the length of a row on its first axis.
  Shape RowShape(RowRef record, size_t i) const;
  std::optional<Error> Mismatch(std::span<const Segment> row,
                                const OpInfo& op) const;
  Column Values(const PackPlan& plan, size_t rows, size_t i,
                const Tensor& padding, BufferPool& pool) const;
  // Likewise for a scalar field.
  Column Repeated(const PackPlan& plan, size_t rows, size_t i,
                  const Tensor& padding, BufferPool& pool) const;
  Column Numbering(const PackPlan& plan, size_t rows, size_t i, bool positions,
                   BufferPool& pool) const;
  Column CumulativeLengths(const PackPlan& plan, size_t rows,
                           BufferPool& pool) const;

  int64_t length_;
  bool positions_;
  bool segments_;
  bool cumulative_lengths_;
  std::vector<Packed> packed_;  // One per input field.
  std::vector<size_t> arrays_;  // Those that are not scalars.
  std::optional<size_t> labels_;
  SchemaPtr schema_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_PACK_LAYOUT_H_
