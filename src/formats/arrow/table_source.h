// The op behind ReadArrowTable(). Its stage is in table_stage.cc.

#ifndef PIPELINE_FORMATS_ARROW_TABLE_SOURCE_H_
#define PIPELINE_FORMATS_ARROW_TABLE_SOURCE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/internal/arrow_table.h"
#include "src/engine/op.h"
#include "src/formats/arrow/arrow_fields.h"
#include "src/readers/overview.h"

namespace pipeline::internal {

// Records are numbered through all files, or through the selection. An
// address's offset is the record's number within its file.
class TableSource final : public Op, public Origin, public HasFiles {
 public:
  TableSource(OpInfo info, ArrowTable table, const ArrowSchema& schema,
              const ReadArrowOptions& options);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  std::optional<int64_t> LengthFor(ShardSpec rank) const override;
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override;
  RecordPlace PlaceOf(const Address& address) const override;
  FileSummary SummaryOfFiles() const override;

  int64_t records() const { return first_records_.back(); }
  int64_t RecordAt(FilePlace place) const {
    return first_records_[place.first] + place.second;
  }
  // The mean size of some records. At least 1.
  size_t record_bytes() const { return record_bytes_; }

  // Copies of the records, without a cursor. Called from tasks.
  Block Read(std::span<const int64_t> records, uint32_t copy,
             BufferPool& pool) const;

 private:
  // A file's inode, size and time of modification.
  using Stamp = std::array<int64_t, 3>;

  static std::optional<Stamp> StampOf(const std::string& path);
  void ListBatches();
  void ChooseFields(const ArrowSchema& schema, const ReadArrowOptions& options);
  // Hashes a few records, so that a state notices other data.
  uint64_t SampleRecords();
  // Reading a mapped file that has been cut short would kill the process.
  bool HasChanged(int32_t file) const;

  ArrowTable table_;
  ArrowType type_;
  std::vector<ArrowField> fields_;
  std::vector<const ArrowArray*> batches_;  // Of all files.
  // For each batch and each file, and then the totals.
  std::vector<int64_t> first_rows_ = {0};
  std::vector<int64_t> first_records_ = {0};
  std::vector<std::optional<Stamp>> stamps_;  // By file.
  size_t record_bytes_ = 1;
  std::string arguments_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_TABLE_SOURCE_H_
