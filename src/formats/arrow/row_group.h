// The op behind ReadArrow(), and the reading of one of its row groups.

#ifndef PIPELINE_FORMATS_ARROW_ROW_GROUP_H_
#define PIPELINE_FORMATS_ARROW_ROW_GROUP_H_

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/arrow.h"
#include "src/engine/op.h"
#include "src/formats/arrow/arrow_fields.h"
#include "src/readers/overview.h"

namespace pipeline::internal {

// Some rows of one row group. `group_begin`, `begin` and `end` count rows from
// the file's start.
struct RowSpan {
  int32_t file = 0;
  int64_t group = 0;
  int64_t group_begin = 0;
  int64_t begin = 0;
  int64_t end = 0;
  // Reading starts this many rows into the span, and wraps around to its start.
  int64_t entry = 0;

  int64_t rows() const { return end - begin; }
};

inline int64_t RowsOfSpans(const std::vector<RowSpan>& spans) {
  int64_t rows = 0;
  for (const RowSpan& span : spans) rows += span.rows();
  return rows;
}

class ArrowOp : public Op, public Origin, public HasFiles {
 public:
  ArrowOp(OpInfo info, std::vector<ArrowFile> files, const ArrowSchema& schema,
          OpenRowGroup open, const ReadArrowOptions& options);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override;
  Upgrade SinceVersion1() const override;
  std::optional<int64_t> LengthFor(ShardSpec rank) const override;
  RecordPlace PlaceOf(const Address& address) const override;
  FileSummary SummaryOfFiles() const override;

  // A span for each whole row group, in the order of the files.
  std::vector<RowSpan> Groups() const;
  // The footer's mean size of a decoded row in the span's row group. At
  // least 1.
  int64_t RowBytes(const RowSpan& span) const;

  const ArrowFile& file(int32_t index) const { return files_[index]; }
  int64_t RowsIn(int32_t file) const { return file_rows_[file]; }
  const std::vector<ArrowField>& fields() const { return fields_; }
  const OpenRowGroup& open() const { return open_; }

 private:
  std::vector<ArrowFile> files_;

  std::vector<int64_t> file_rows_;
  int64_t rows_ = 0;
  std::vector<ArrowField> fields_;
  bool has_new_fields_ = false;
  OpenRowGroup open_;
};

// `total` * `part` / `parts`, which cannot overflow.
inline int64_t FractionOf(int64_t total, int64_t part, int64_t parts) {
  return static_cast<int64_t>(static_cast<__int128_t>(total) * part / parts);
}

// Consecutive rows of a row group. An address is larger than many a row of
// numbers, so the rows get theirs only as they are taken.
struct DecodedRows {
  Address first;
  size_t count = 0;
  std::vector<Column> columns{};
  std::vector<Fault> faults{};

  // Some of the rows, without a cursor.
  Block Take(const SchemaPtr& schema, size_t begin, size_t end) const;
};

// One decoding of a row group, from its start. After a failure it gives each
// row as a tombstone. Its calls may block, and must not overlap.
class RowGroupReader {
 public:
  RowGroupReader(const ArrowOp& op, const RowSpan& group, Context& context,
                 uint32_t copy)
      : op_(&op),
        context_(&context),
        copy_(copy),
        group_(group),
        decoded_(group.group_begin) {}

  // Returns at least one of the rows from `begin` to `end`, starting at
  // `begin`. Calls must move forward through the row group.
  DecodedRows Read(int64_t begin, int64_t end);
  // Whether the last call returned a whole record batch, so that its rows
  // keep no other rows alive.
  bool read_whole_batch() const { return whole_batch_; }
  // Frees the decoder.
  void Close();

 private:
  struct Batch;

  void NextBatch();
  DecodedRows Decode(int64_t begin, int64_t end);
  DecodedRows Tombstones(int64_t begin, int64_t end) const;
  Address AddressOf(int64_t row) const {
    return {.origin = op_,
            .file = group_.file,
            .copy = copy_,
            .record = row,
            .offset = row};
  }

  const ArrowOp* op_;
  Context* context_;
  uint32_t copy_;
  RowSpan group_;
  int64_t decoded_;  // Where the next batch begins.
  ArrowBatches batches_;
  std::shared_ptr<const Batch> batch_;  // The latest, while it has more rows.
  bool whole_batch_ = false;
  std::exception_ptr failure_;
};

// Which rows a rank reads in a pass, as a list of rounds. It follows from the
// footers and the number of a mix's inputs, and saved states depend on it. A
// round's spans take turns, and those of one row group share its decoding. No
// span and no round is empty.
std::vector<std::vector<RowSpan>> PlanRounds(const ArrowOp& op,
                                             const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ROW_GROUP_H_
