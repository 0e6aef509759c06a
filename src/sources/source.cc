#include "src/sources/source.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/io/file.h"
#include "src/sharding/filespec.h"
#include "src/sharding/fingerprint.h"
#include "src/stages/stride.h"

namespace pipeline {
namespace internal {
namespace {

const ReadOptions& CheckedLimits(const ReadOptions& options) {
  for (const auto& [name, limit] :
       {std::pair{"max_record_bytes", options.source.max_record_bytes},
        {"max_line_bytes", options.source.max_line_bytes},
        {"max_window_bytes", options.source.max_window_bytes}}) {
    if (limit < 1)
      FailArgument("{} is {}, but must be at least 1.", name, limit);
  }
  return options;
}

}  // namespace

SourceOp::SourceOp(OpInfo info, const Files& files,
                   std::shared_ptr<const Format> format,
                   const ReadOptions& options)
    : Op(std::move(info)),
      files_(std::make_shared<const std::vector<FileInfo>>(ExpandSpecs(
          files, options.source.max_shards,
          format->IsWholeFile() ? Folders::kOpened : Folders::kRefused))),
      format_(std::move(format)),
      options_(CheckedLimits(options)) {
  std::error_code ignored;  // Without a current folder, no name is relative.
  folder_ = JoinPath(std::filesystem::current_path(ignored), "");
  Schema schema = {{"value", DType::kString}};
  if (format_->IsWholeFile())
    schema.insert(schema.begin(), {"key", DType::kText});
  SetSchema(MakeSchema(std::move(schema)));
  for (const FileInfo& file : *files_) {
    total_bytes_ += file.size;
    has_urls_ = has_urls_ || IsRemote(file.name);
  }
  can_cut_ =
      options.source.split_files && format_->CanSplit() && LargestIsPlain();
}

bool SourceOp::LargestIsPlain() const {
  if (even() != nullptr) return true;
  const auto largest = std::max_element(
      files_->begin(), files_->end(),
      [](const FileInfo& a, const FileInfo& b) { return a.size < b.size; });
  try {
    const auto pool = std::make_shared<BufferPool>(0);
    return Stream(Info(largest - files_->begin()), options_, *format_, {},
                  *pool)
        .remaining()
        .has_value();
  } catch (const Error& error) {
    // The contents' faults are met in their turn. Others may be this rank's
    // alone, and must not make it cut the files differently.
    if (error.code() != Code::kDataLoss &&
        error.code() != Code::kInvalidArgument &&
        error.code() != Code::kUnimplemented)
      throw;
    return false;
  }
}

const EvenFormat* SourceOp::even() const {
  return options_.compression == Compression::kNone
             ? dynamic_cast<const EvenFormat*>(format_.get())
             : nullptr;
}

std::string SourceOp::Absolute(const std::string& name) const {
  return name.starts_with('/') || IsRemote(name) ? name : folder_ + name;
}

FileInfo SourceOp::Info(int64_t file) const {
  FileInfo info = (*files_)[file];
  info.name = Path(file);
  return info;
}

void SourceOp::OpenFile(Scanner& scanner, int64_t file,
                        const Bookmark& from) const {
  scanner.Reset(from);
  scanner.set_format(FormatOf(file));
  scanner.Open(Info(file), from);
}

std::vector<Extent> SourceOp::Plan(const OpenArgs& args) const {
  // Where sizes tell, ranks get equal numbers of records, not of bytes.
  const EvenFormat* by_record = can_cut_ ? even() : nullptr;
  DealInput deal = {
      .unit_bytes = by_record != nullptr ? by_record->stride() : 1,
      .can_cut = can_cut_,
      .exact = format_->IsWholeFile(),
      .key =
          args.mix_key && args.share.world > 1 ? args.DealKey() : args.mix_key,
      .rank = args.share.rank,
      .world = args.share.world};
  deal.sizes.reserve(files_->size());
  for (const FileInfo& file : *files_) {
    deal.sizes.push_back(deal.exact ? 1
                         : by_record != nullptr
                             ? by_record->RecordsIn(file.size).value_or(0)
                             : file.size);
  }
  std::vector<Extent> plan = Deal(deal);
  if (args.mix_key && args.share.world > 1) Permute(plan, *args.mix_key);
  for (Extent& extent : plan) {
    if (by_record != nullptr) {
      if (extent.begin > 0) extent.begin = by_record->OffsetOf(extent.begin);
      if (extent.end != Extent::kEnd)
        extent.end = by_record->OffsetOf(extent.end);
    }
    if (extent.portion.whole()) continue;
    args.context.warnings().Add(
        info().name,
        fmt::format("Several ranks each read all of {} and keep a part, "
                    "because it cannot be "
                    "split, and whole files cannot be dealt evenly to {} "
                    "ranks. To avoid that, "
                    "{}write a multiple of that many equal files, as `infeed "
                    "convert` can.",
                    Quote(RedactUrl(FileName(extent.file))), args.share.world,
                    !options_.source.split_files ? "leave split_files on, or "
                    : format_->CanSplit()
                        ? "store it uncompressed, as UTF-8 if it is text, or "
                        : ""));
  }
  return plan;
}

std::unique_ptr<Stage> SourceOp::Open(const OpenArgs& args) const {
  if (args.global_key) return OpenIndexed(*this, args);
  return args.mix_key && !format_->IsWholeFile()
             ? OpenInterleaved(*this, Plan(args), args)
             : OpenSequential(*this, Plan(args), args);
}

std::optional<StageState> SourceOp::Merge(
    const std::vector<StageState>& states) const {
  return Stride::Merge(states);
}

std::optional<int64_t> SourceOp::LengthOf(Share share) const {
  const std::optional<int64_t> total = Length();
  const bool by_record =
      format_->IsWholeFile() || (can_cut_ && even() != nullptr);
  if (!total || !by_record) return std::nullopt;
  return ShareOf(*total, share.rank, share.world);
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
  return {RedactUrl(FileName(address.file)),
          address.record == Bookmark::kUnknown
              ? numbers_.At(address.file, address.offset)
              : address.record,
          address.offset};
}

std::string SourceOp::DataName() const {
  return Quote(RedactUrl(FileName(0))) +
         (files_->size() > 1 ? " or the files after it" : "");
}

std::string SourceOp::Arguments() const {
  std::string arguments = DescribeFiles(*files_);
  const std::string settings = format_->Settings();
  if (!settings.empty()) arguments += ", " + settings;
  if (!options_.source.split_files) arguments += ", not split";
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
