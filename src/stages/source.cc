#include "src/stages/source.h"

#include <filesystem>
#include <utility>

#include "src/core/fail.h"
#include "src/readers/formats.h"
#include "src/sharding/file_order.h"

namespace pipeline {
namespace internal {

SourceOp::SourceOp(OpInfo info, const Files& files,
                   std::shared_ptr<const Format> format,
                   const ReadOptions& options)
    : Op(std::move(info)),
      files_(std::make_shared<const std::vector<FileInfo>>(ExpandFiles(files))),
      format_(std::move(format)),
      options_(options) {
  std::error_code ignored;  // Without a current folder, no name is relative.
  folder_ = std::filesystem::current_path(ignored) / "";
  Schema schema = {{"value", DType::kString}};
  if (format_->IsWholeFile())
    schema.insert(schema.begin(), {"key", DType::kText});
  SetSchema(MakeSchema(std::move(schema)));
}

std::unique_ptr<Stage> SourceOp::Open(const OpenArgs& args) const {
  std::vector<int64_t> order = FileOrder(files_->size(), args.mix_key);
  return args.mix_key && !format_->IsWholeFile()
             ? OpenInterleaved(*this, std::move(order), args)
             : OpenSequential(*this, std::move(order), args);
}

std::optional<int64_t> SourceOp::Length() const {
  if (format_->IsWholeFile()) return files_->size();
  if (options_.compression != Compression::kNone) return std::nullopt;
  int64_t total = 0;
  for (const FileInfo& file : *files_) {
    const std::optional<int64_t> records = format_->RecordsIn(file.size);
    if (!records) return std::nullopt;
    total += *records;
  }
  return total;
}

RecordPlace SourceOp::PlaceOf(const Address& address) const {
  return {FileName(address.file), address.record, address.offset};
}

std::string SourceOp::DataName() const {
  return Quote(FileName(0)) +
         (files_->size() > 1 ? " or the files after it" : "");
}

std::string SourceOp::Arguments() const {
  std::string arguments = DescribeFiles(*files_);
  const std::string settings = format_->Settings();
  if (!settings.empty()) arguments += ", " + settings;
  // Only here does the choice change the records, rather than refuse the file.
  if (format_->AllowsAnyBytes() && options_.compression == Compression::kNone) {
    arguments += ", as stored";
  }
  return arguments;
}

}  // namespace internal

using internal::MakeDataset;
using internal::SourceOp;

Dataset ReadRecords(const Files& files, std::shared_ptr<const Format> format,
                    const ReadOptions& options, const Location& at) {
  if (!format) internal::FailArgument("The format of ReadRecords is null.");
  std::string type = "Read" + format->Name();
  return MakeDataset<SourceOp>(std::move(type), at, files, std::move(format),
                               options);
}

Dataset ReadTFRecord(const Files& files, const ReadOptions& options,
                     const Location& at) {
  return ReadRecords(files, internal::TFRecordFormat(), options, at);
}

Dataset ReadLines(const Files& files, const ReadOptions& options,
                  const Location& at) {
  return ReadRecords(files, internal::LinesFormat(), options, at);
}

Dataset ReadFixedLength(const Files& files, int64_t record_bytes,
                        const ReadFixedLengthOptions& options,
                        const Location& at) {
  return MakeDataset<SourceOp>(
      "ReadFixedLength", at, files,
      internal::FixedLengthFormat(
          {.record_bytes = record_bytes,
           .header_bytes = options.header_bytes,
           .footer_bytes = options.footer_bytes,
           .drop_remainder = options.remainder == Remainder::kDrop}),
      ReadOptions{options.compression, options.source});
}

}  // namespace pipeline
