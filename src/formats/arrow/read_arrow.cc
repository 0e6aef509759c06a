// The op behind ReadArrow(). Its stage is in row_group_stage.cc.

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/tensors.h"
#include "src/formats/arrow/row_group.h"
#include "src/sharding/assign_splits.h"
#include "src/sharding/fingerprint.h"

namespace pipeline {
namespace internal {

ArrowOp::ArrowOp(OpInfo info, std::vector<ArrowFile> files,
                 const ArrowSchema& schema, OpenRowGroup open,
                 const ReadArrowOptions& options)
    : Op(std::move(info)), files_(std::move(files)), open_(std::move(open)) {
  if (files_.empty()) FailArgument("The list of files is empty.");
  if (!open_) FailArgument("The function that opens a row group is empty.");
  if (schema.release == nullptr) FailArgument("The schema has been released.");
  for (const ArrowFile& file : files_) {
    if (!file.row_group_bytes.empty() &&
        file.row_group_bytes.size() != file.row_groups.size()) {
      FailArgument("{} has {} row groups, but {} sizes of them.",
                   Quote(file.name), file.row_groups.size(),
                   file.row_group_bytes.size());
    }
    const int64_t before = rows_;
    for (const int64_t rows : file.row_groups) {
      if (rows < 0 || rows > INT64_MAX / 4 - rows_) {
        Fail(Code::kDataLoss, "A row group of {} declares {} rows.",
             Quote(file.name), rows);
      }
      rows_ += rows;
    }
    file_rows_.push_back(rows_ - before);
  }
  fields_ = ChooseArrowFields(schema, options);
  has_new_fields_ = HasArrowMetadata(schema, "infeed:new_fields");
  Schema fields;
  for (const ArrowField& field : fields_) fields.push_back(field.field);
  SetSchema(MakeSchema(std::move(fields)));
  OpTraits& traits = ChangeTraits();
  traits.sharding.supported = true;
  traits.source.data_name = Quote(files_[0].name) +
                            (files_.size() > 1 ? " or the files after it" : "");
  traits.source.why_no_content_hash =
      "the columns that are read of a table may change";
  if (std::all_of(files_.begin(), files_.end(), [](const ArrowFile& file) {
        return file.version.has_value();
      })) {
    traits.source.content_sample =
        SampleContents(std::ssize(files_), [this](int64_t index) {
          const ArrowFile& file = files_[index];
          return FileInfo{file.name, file.size, file.version.value_or("")};
        });
  }
}

std::string ArrowOp::Arguments() const {
  std::vector<FileInfo> names;
  uint64_t groups = 0;
  for (const ArrowFile& file : files_) {
    names.push_back({file.name, file.size});
    for (const uint64_t rows : file.row_groups) groups = Hash({groups, rows});
  }
  // Hashed, so that a state stays small however wide the table is.
  return fmt::format("{}, rows={}, groups={:016x}, fields={:016x}",
                     DescribeFiles(names), rows_, groups,
                     HashArrowFields(fields_));
}

// read_parquet marks a schema whose fields were others in version 1, as when a
// glob gave no columns for folders. The rows are the same.
Upgrade ArrowOp::SinceVersion1() const {
  return has_new_fields_ ? Upgrade{.options = {"fields"}} : Upgrade{};
}

std::optional<int64_t> ArrowOp::LengthFor(ShardSpec rank) const {
  return ShareOf(rows_, rank.rank, rank.world);
}

std::vector<RowSpan> ArrowOp::Groups() const {
  std::vector<RowSpan> groups;
  for (int32_t file = 0; file < std::ssize(files_); ++file) {
    int64_t group = 0;
    int64_t first = 0;
    for (const int64_t rows : files_[file].row_groups) {
      groups.push_back({file, group++, first, first, first + rows});
      first += rows;
    }
  }
  return groups;
}

int64_t ArrowOp::RowBytes(const RowSpan& span) const {
  const ArrowFile& file = files_[span.file];
  return std::max<int64_t>(
      file.row_group_bytes.empty()
          ? file.size / file_rows_[span.file]
          : file.row_group_bytes[span.group] / file.row_groups[span.group],
      1);
}

RecordPlace ArrowOp::PlaceOf(const Address& address) const {
  return {RedactUrl(files_[address.file].name), address.offset, -1};
}

FileSummary ArrowOp::SummaryOfFiles() const {
  FileSummary summary = {RedactUrl(files_[0].name), std::ssize(files_)};
  for (const ArrowFile& file : files_) summary.bytes += file.size;
  return summary;
}

}  // namespace internal

Dataset ReadArrow(std::vector<ArrowFile> files, const ArrowSchema& schema,
                  OpenRowGroup open, const ReadArrowOptions& options,
                  const Location& at) {
  return internal::MakeDataset<internal::ArrowOp>(
      "ReadArrow", at, std::move(files), schema, std::move(open), options);
}

}  // namespace pipeline
