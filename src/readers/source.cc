#include "src/readers/source.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/content_hash.h"
#include "src/io/file.h"
#include "src/readers/overview.h"
#include "src/sharding/filespec.h"
#include "src/sharding/fingerprint.h"

namespace pipeline {
namespace internal {
namespace {

int64_t LargestOf(const std::vector<FileInfo>& files) {
  return std::ranges::max_element(files, {}, &FileInfo::size) - files.begin();
}

// Drops most of what follows the last record that is wanted of this source.
// With `by_record`, the splits count records rather than bytes.
void KeepUpTo(const SourcePlaces& wanted, const Origin* source,
              const EvenFormat* by_record, bool can_cut,
              std::vector<FileSplit>& splits) {
  const auto found = wanted.find(source);
  if (found == wanted.end()) return splits.clear();
  const auto [file, offset] = found->second;
  const int64_t end =
      1 + (by_record != nullptr
               ? (offset - by_record->OffsetOf(0)) / by_record->stride()
               : offset);
  std::erase_if(splits, [file = file](const FileSplit& split) {
    return split.file > file;
  });
  for (FileSplit& split : splits) {
    if (can_cut && split.file == file)
      split.end = std::clamp(end, split.begin, split.end);
  }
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
      options_(options) {
  CheckPositive("max_record_bytes", options.source.max_record_bytes);
  CheckPositive("max_line_bytes", options.source.max_line_bytes);
  CheckPositive("max_window_bytes", options.source.max_window_bytes);
  std::error_code ignored;  // Without a current folder, no name is relative.
  folder_ = JoinPath(std::filesystem::current_path(ignored), "");
  Schema schema = {{"value", DType::kString}};
  if (format_->IsWholeFile())
    schema.insert(schema.begin(), {"key", DType::kText});
  SetSchema(MakeSchema(std::move(schema)));
  for (const FileInfo& file : *files_) {
    total_bytes_ += file.size;
    has_urls_ = has_urls_ || IsRemote(file.name);
    if (file.size == 0 && options.source.sniff && !format_->IsWholeFile() &&
        IsNamedCompressed(file.name)) {
      Fail(Code::kDataLoss,
           "{} is empty, and even compressing nothing gives some bytes. It was "
           "not written or downloaded to the end.",
           Quote(RedactUrl(file.name)));
    }
  }
  OpTraits& traits = ChangeTraits();
  traits.sharding.supported = true;
  traits.order.random_access = true;
  traits.source.data_name =
      Quote(RedactUrl(FileName(0))) +
      (files_->size() > 1 ? " or the files after it" : "");
  traits.source.content_sample = SampleContents(
      std::ssize(*files_), [this](int64_t file) { return Info(file); });
  can_cut_ =
      options.source.split_files && format_->CanSplit() && LargestIsPlain();
}

bool SourceOp::LargestIsPlain() const {
  if (even() != nullptr) return true;
  try {
    const auto pool = std::make_shared<BufferPool>(0);
    return Stream(Info(LargestOf(*files_)), options_, *format_, {}, *pool)
        .remaining()
        .has_value();
  } catch (const Error& error) {
    if (!IsFaultOfContents(error)) throw;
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
  info.name = Absolute(info.name);
  return info;
}

void SourceOp::OpenFile(Scanner& scanner, int64_t file, const Bookmark& from,
                        Downloads* downloads) const {
  scanner.Reset(from);
  scanner.set_format(FormatOf(file, downloads));
  scanner.Open(Info(file), from, downloads);
}

std::vector<RotatedSplit> SourceOp::Plan(const OpenArgs& args) const {
  const std::optional<ShuffleRequest>& shuffle = args.order.shuffle;
  // Where sizes tell, ranks get equal numbers of records, not of bytes.
  const EvenFormat* by_record = can_cut_ ? even() : nullptr;
  AssignmentInput assignment = {
      .unit_bytes = by_record != nullptr ? by_record->stride() : 1,
      .can_cut = can_cut_,
      .exact = format_->IsWholeFile(),
      .key = args.AssignmentKeyIfAny(),
      .rank = args.sharding.shard.rank,
      .world = args.sharding.shard.world};
  assignment.sizes.reserve(files_->size());
  for (const FileInfo& file : *files_) {
    assignment.sizes.push_back(assignment.exact ? 1
                               : by_record != nullptr
                                   ? by_record->RecordsIn(file.size).value_or(0)
                                   : file.size);
  }
  // Whole files are only permuted, as pieces were in version 1.
  const bool scatters =
      shuffle && !assignment.exact && args.resume.version1 == 0;
  const bool permutes = shuffle && !scatters;
  if (scatters) assignment.min_piece = MinPieceBytes();
  if (permutes && assignment.world == 1) assignment.key = shuffle->key;
  std::vector<FileSplit> share = AssignSplits(assignment);
  if (shuffle && shuffle->last != nullptr)
    KeepUpTo(*shuffle->last, this, by_record, can_cut_, share);
  if (permutes && assignment.world > 1) Permute(share, shuffle->key);

  std::vector<RotatedSplit> plan;
  if (scatters) {
    for (FileSplit& split : share)
      split.end = std::min(split.end, assignment.sizes[split.file]);
    plan = ShuffleSplits({std::move(share), assignment.unit_bytes, can_cut_,
                          shuffle->key, assignment.min_piece});
  } else {
    plan.reserve(share.size());
    for (const FileSplit& split : share) plan.push_back({split, split.begin});
  }
  const auto to_offset = [by_record](int64_t& place) {
    if (by_record != nullptr && place > 0 && place != FileSplit::kEnd)
      place = by_record->OffsetOf(place);
  };
  for (auto& [split, entry] : plan) {
    if (scatters && split.end == assignment.sizes[split.file])
      split.end = FileSplit::kEnd;
    to_offset(split.begin);
    to_offset(split.end);
    to_offset(entry);
    if (!split.slice.whole()) WarnOfSharedFile(split.file, args);
  }
  return plan;
}

void SourceOp::WarnOfSharedFile(int64_t file, const OpenArgs& args) const {
  args.context.warnings().Add(
      info().name,
      fmt::format("Several ranks each read all of {} and keep a part, because "
                  "it cannot be split, and whole files cannot be dealt evenly "
                  "to {} ranks. To avoid that, {}write a multiple of that many "
                  "equal files, as `infeed convert` can.",
                  Quote(RedactUrl(FileName(file))), args.sharding.shard.world,
                  !options_.source.split_files ? "leave split_files on, or "
                  : format_->CanSplit()
                      ? "store it uncompressed, as UTF-8 if it is text, or "
                      : ""));
}

std::unique_ptr<Stage> SourceOp::Open(const OpenArgs& args) const {
  if (args.order.global_key) return OpenIndexed(*this, args);
  const std::vector<RotatedSplit> splits = Plan(args);
  if (args.order.shuffle && !format_->IsWholeFile())
    return OpenInterleaved(*this, splits, args);
  std::vector<FileSplit> plan;
  plan.reserve(splits.size());
  for (const RotatedSplit& rotated : splits) plan.push_back(rotated.split);
  return OpenSequential(*this, std::move(plan), args);
}

uint64_t SourceOp::HashContent(const Block& block, size_t row) const {
  return HashContents(block.view(block.columns.size() - 1).bytes(row));
}

// Samples the largest file. The lock is released meanwhile, since that may wait
// for a server.
const FirstRecords& SourceOp::first_records() const {
  std::unique_lock lock(mutex_);
  if (first_records_) return *first_records_;
  lock.unlock();
  const FirstRecords first = FirstRecords::Of(*this, LargestOf(*files_));
  lock.lock();
  return first_records_ ? *first_records_ : first_records_.emplace(first);
}

// On each side of a cut, half a record on average is read and thrown away.
int64_t SourceOp::MinPieceBytes() const {
  constexpr int64_t kLargeRecord = int64_t{256} << 10;
  constexpr int64_t kRecordsPerPiece = 32;
  if (!can_cut_ || even() != nullptr || total_bytes_ < 8 * kLargeRecord)
    return 0;
  const int64_t record = first_records().largest;
  return record < kLargeRecord ? 0 : kRecordsPerPiece * record;
}

std::optional<int64_t> SourceOp::EstimateLength() const {
  if (const std::optional<int64_t> rows = Length()) return rows;
  const FirstRecords& first = first_records();
  return std::llround(static_cast<double>(total_bytes_) *
                      static_cast<double>(first.count) / first.stored_bytes);
}

std::optional<int64_t> SourceOp::LengthFor(ShardSpec rank) const {
  if (format_->IsWholeFile())
    return ShareOf(std::ssize(*files_), rank.rank, rank.world);
  if (const std::optional<int64_t> rows = IndexedLength(*this, rank))
    return rows;
  const bool shards_by_record = can_cut_ && even() != nullptr;
  if (options_.compression != Compression::kNone ||
      (rank.world > 1 && !shards_by_record))
    return std::nullopt;
  int64_t total = 0;
  for (const FileInfo& file : *files_) {
    const std::optional<int64_t> records = format_->RecordsIn(file.size);
    if (!records) return std::nullopt;
    total += *records;
  }
  return ShareOf(total, rank.rank, rank.world);
}

int64_t SourceOp::CountRecordsBefore(const Address& address) const {
  if (const auto* even = dynamic_cast<const EvenFormat*>(format_.get()))
    return (address.offset - even->OffsetOf(0)) / even->stride();
  constexpr int64_t kMaxLocal = int64_t{2} << 30;
  constexpr int64_t kMaxRemote = int64_t{64} << 20;
  if (address.offset >
      (IsRemote(FileName(address.file)) ? kMaxRemote : kMaxLocal))
    return -1;
  try {
    const auto [before, is_start] = numbers_.At(address.file, address.offset);
    return is_start ? before : -1;
  } catch (const Error&) {
    return -1;  // The error being reported matters more.
  }
}

RecordPlace SourceOp::PlaceOf(const Address& address) const {
  return {RedactUrl(FileName(address.file)),
          address.record == Bookmark::kUnknown && address.avoids_rereading == 0
              ? CountRecordsBefore(address)
              : address.record,
          address.offset};
}

Upgrade SourceOp::SinceVersion1() const {
  // Unicode without a byte-order mark was guessed, and must now be named.
  if (!Lowered(format_->Encoding()).starts_with("utf")) return {};
  return {.options = {"encoding"}};
}

std::string SourceOp::Arguments() const {
  std::string arguments = DescribeFiles(*files_);
  const std::string settings = format_->Settings();
  if (!settings.empty()) arguments += ", " + settings;
  if (!options_.source.split_files) arguments += ", not split";
  // Only for such a format does the choice change the records. Others refuse a
  // file for which it is wrong.
  if (format_->AllowsAnyBytes() && options_.compression == Compression::kNone) {
    arguments += ", as stored";
  }
  return arguments;
}

}  // namespace internal

Dataset ReadRecords(const Files& files, std::shared_ptr<const Format> format,
                    const ReadOptions& options, const Location& at) {
  if (!format) internal::FailArgument("The format of ReadRecords is null.");
  std::string type = "Read" + format->Name();
  return internal::MakeDataset<internal::SourceOp>(std::move(type), at, files,
                                                   std::move(format), options);
}

}  // namespace pipeline
