// The op behind every Dataset that reads files, in any Format.
//
// Each pass plans a list of splits for its rank. A split is a range of one file
// between two cuts, and has the records that start in that range. A piece is
// one or more splits that a single SplitReader reads.

#ifndef PIPELINE_READERS_SOURCE_H_
#define PIPELINE_READERS_SOURCE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/filespec.h"
#include "pipeline/format.h"
#include "src/engine/op.h"
#include "src/engine/reorder/late_reads.h"
#include "src/readers/index_store.h"
#include "src/readers/offset_numbers.h"
#include "src/readers/record_order.h"
#include "src/readers/scanner.h"
#include "src/sharding/shuffle_splits.h"

namespace pipeline::internal {

class SourceOp;

// A format whose records lie at equal distances.
class EvenFormat : public Format {
 public:
  virtual int64_t OffsetOf(int64_t record) const = 0;
  // RecordsIn(), and one more if reading on from there would find damage.
  virtual int64_t EntriesIn(int64_t bytes) const = 0;

  int64_t stride() const { return OffsetOf(1) - OffsetOf(0); }
};

// A format whose records begin with their size, so that they can be passed over
// and read later. Next() must not advance if it fails.
class SizedFormat : public Format {
 public:
  // The size of the next record's value, or nothing if its header is not sound.
  virtual std::optional<size_t> PeekSize(ByteReader& in) const = 0;
  // How many more bytes a record takes in its file.
  virtual size_t FramingBytes() const = 0;
};

// The sizes of a file's first records, from which a source estimates the rest.
// They decide how a shuffle cuts files, so saved states depend on them.
struct FirstRecords {
  // Measures the records that begin in the first 64 KiB. It stops at one that
  // is larger than an eighth of the file, and counts that as large as the file.
  static FirstRecords Of(const SourceOp& source, int64_t file);

  int64_t count = 0;
  double stored_bytes = 0;  // Roughly how much of the file they take.
  int64_t largest = 0;      // With its framing.
};

// Whether whoever reads that file will meet the error too, so that it can be
// ignored for now. Other errors may hit only this rank, and must not make it
// plan differently from the others.
bool IsFaultOfContents(const Error& error);

class SourceOp : public Op, public Origin, public LateSource {
 public:
  // A whole-file format gives the field `key` before `value`.
  SourceOp(OpInfo info, const Files& files,
           std::shared_ptr<const Format> format, const ReadOptions& options);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override;
  Upgrade SinceVersion1() const override;
  std::optional<int64_t> LengthFor(ShardSpec rank) const override;
  std::optional<int64_t> EstimateLength() const override;
  void PrepareForShuffle() const override { MinPieceBytes(); }
  uint64_t HashContent(const Block& block, size_t row) const override;
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return RecordOrder::Merge(states);
  }
  RecordPlace PlaceOf(const Address& address) const override;
  void ReadLate(Block& block, Context& context) const override;
  // The format for one file, where files can differ, as CSV headers do. It
  // lives as long as the op. Called from tasks, with the pass's downloads or
  // null.
  virtual const Format& FormatOf(int64_t /*file*/,
                                 Downloads* /*downloads*/) const {
    return *format_;
  }

  const std::string& FileName(int64_t file) const {
    return (*files_)[file].name;
  }
  int64_t FileSize(int64_t file) const { return (*files_)[file].size; }
  int64_t EndOf(const FileSplit& split) const {
    return std::min(split.end, FileSize(split.file));
  }
  const std::shared_ptr<const std::vector<FileInfo>>& files() const {
    return files_;
  }
  int64_t total_bytes() const { return total_bytes_; }
  bool has_urls() const { return has_urls_; }
  // The folder that was current when the op was built, with its last slash.
  const std::string& folder() const { return folder_; }
  // Resolves a name against it.
  std::string Absolute(const std::string& name) const;
  FileInfo Info(int64_t file) const;
  const Format& format() const { return *format_; }
  const ReadOptions& options() const { return options_; }

  void OpenFile(Scanner& scanner, int64_t file, const Bookmark& from = {},
                Downloads* downloads = nullptr) const;
  Address AddressOf(int64_t file, const Bookmark& at) const {
    return {.origin = this,
            .file = static_cast<int32_t>(file),
            .record = at.record,
            .offset = at.offset};
  }

  // Whether files may be cut into splits. The largest file decides for all. If
  // another turns out to be compressed, its first split has all its records.
  bool can_cut() const { return can_cut_; }
  // The format, if a record's offset in these files follows from its number.
  // Otherwise null.
  const EvenFormat* even() const;
  bool NeedsIndex() const {
    return !format_->IsWholeFile() && even() == nullptr;
  }
  IndexStore& indexes() const { return indexes_; }

 private:
  bool LargestIsPlain() const;
  // Reads the file again. -1 if the record is too far in, or cannot be reached.
  int64_t CountRecordsBefore(const Address& address) const;
  const FirstRecords& first_records() const;
  // The smallest piece under a shuffle for which finding the first record costs
  // little. 0 unless records are large.
  int64_t MinPieceBytes() const;
  std::vector<RotatedSplit> Plan(const OpenArgs& args) const;
  void WarnOfSharedFile(int64_t file, const OpenArgs& args) const;

  std::shared_ptr<const std::vector<FileInfo>> files_;
  std::shared_ptr<const Format> format_;
  ReadOptions options_;
  std::string folder_;

  int64_t total_bytes_ = 0;
  bool has_urls_ = false;
  bool can_cut_ = false;
  mutable std::mutex mutex_;
  mutable std::optional<FirstRecords> first_records_;
  mutable IndexStore indexes_{*this};
  mutable OffsetNumbers numbers_ = RecordNumbers(*this);
};

// What a source's stage and tasks need from its OpenArgs.
struct SourceRun {
  SourceRun(const SourceOp& op, const OpenArgs& args)
      : source(&op),
        context(&args.context),
        budget(args.budget()),
        copy(static_cast<uint32_t>(args.order.branch)),
        skips_errors(args.downstream.skips_errors),
        numbered_bytes(NumberedBytes(op, args)),
        late_format(LateFormat(op, args)) {}

  // Up to which offset it is worth reading a file again to number the record in
  // an error. For skipped errors that would download a URL twice, and a
  // shuffled or sharded source would read far more of a file than it needs.
  static int64_t NumberedBytes(const SourceOp& op, const OpenArgs& args) {
    if (!args.downstream.skips_errors) return INT64_MAX;
    if (op.has_urls()) return 0;
    const bool in_order = !args.order.shuffle && !args.order.global_key &&
                          args.sharding.shard.world == 1;
    return in_order ? INT64_MAX : int64_t{2} << 20;
  }

  // Damage that is skipped, and a split by content, need the bytes at once.
  static const SizedFormat* LateFormat(const SourceOp& op,
                                       const OpenArgs& args) {
    const bool asked = args.downstream.reads_late == &op &&
                       !args.downstream.skips_errors &&
                       args.downstream.hook == nullptr && !op.has_urls();
    return asked ? dynamic_cast<const SizedFormat*>(&op.format()) : nullptr;
  }

  void OpenFile(Scanner& scanner, int64_t file,
                const Bookmark& from = {}) const {
    source->OpenFile(scanner, file, from, downloads);
  }

  Address AddressOf(int64_t file, const Bookmark& at) const {
    Address address = source->AddressOf(file, at);
    address.copy = copy;
    address.avoids_rereading = at.offset >= numbered_bytes ? 1 : 0;
    return address;
  }

  const SourceOp* source;
  Context* context;
  Budget budget;
  uint32_t copy;  // For its rows' addresses.
  bool skips_errors;
  int64_t numbered_bytes;
  const SizedFormat* late_format;  // Null if no record may be left unread.
  Downloads* downloads = nullptr;  // Set by its Storage, if it has URLs.
  // Whether to look for damage around each cut. See cut_damage.cc.
  bool checks_cuts = false;
};

// The three ways to read: splits one after another, several splits in turn, or
// single records in any order.
std::unique_ptr<Stage> OpenSequential(const SourceOp& source,
                                      std::vector<FileSplit> plan,
                                      const OpenArgs& args);
std::unique_ptr<Stage> OpenInterleaved(const SourceOp& source,
                                       const std::vector<RotatedSplit>& splits,
                                       const OpenArgs& args);
std::unique_ptr<Stage> OpenIndexed(const SourceOp& source,
                                   const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_SOURCE_H_
