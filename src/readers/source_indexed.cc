// Single records in any order, for a global shuffle. A task sorts its records,
// so that it opens each file once and reads it forwards.

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/task_stage.h"
#include "src/readers/record_order.h"
#include "src/readers/record_rows.h"
#include "src/readers/source.h"
#include "src/readers/storage.h"

namespace pipeline::internal {
namespace {

// Finds a record by its number, through an index or from the files' sizes.
class RecordFinder {
 public:
  RecordFinder(const SourceOp& source, RecordIndex::Ptr index)
      : index_(std::move(index)), even_(source.even()) {
    if (index_) return;
    for (const FileInfo& file : *source.files()) {
      firsts_.push_back(firsts_.back() +
                        (even_ != nullptr ? even_->EntriesIn(file.size) : 1));
    }
  }

  int64_t records() const {
    return index_ ? index_->records() : firsts_.back();
  }

  RecordIndex::Entry Find(int64_t record) const {
    if (index_) return index_->Find(record);
    if (even_ == nullptr)
      return {static_cast<int32_t>(record), {}, FileSplit::kEnd};
    const auto first = std::ranges::upper_bound(firsts_, record) - 1;
    record -= *first;
    return {static_cast<int32_t>(first - firsts_.begin()),
            {record, even_->OffsetOf(record)},
            even_->OffsetOf(record + 1)};
  }

 private:
  RecordIndex::Ptr index_;
  const EvenFormat* even_;
  std::vector<int64_t> firsts_ = {0};
};

class IndexedSource : public TaskStage {
 public:
  IndexedSource(const SourceOp& source, const OpenArgs& args)
      : TaskStage(args, source.has_urls() ? kDownloadingTasks : 0),
        run_(source, args),
        storage_(run_, 1, kHeadBytes),
        order_(args) {
    if (source.NeedsIndex()) return;
    finder_.emplace(source, nullptr);
    order_.Left(finder_->records());  // Refuses a damaged state now.
    found_ = true;
  }

 private:
  // How often to check that a file has not changed.
  enum class Checks : bool { kPerFile, kPerRead };

  static constexpr int64_t kBlockBytes = int64_t{256} << 10;
  static constexpr int kDownloadingTasks = 4;

  std::function<Block()> PlanTask() override {
    if (!found_) {
      if (!builder_) StartFindingIndex();
      return nullptr;
    }
    if (error_) std::rethrow_exception(error_);
    const int64_t total = finder_->records();
    exhausted_ = order_.Left(total) == 0;
    if (exhausted_) return nullptr;
    auto cursor = order_.NextCursor(total);
    return [this, cursor = std::move(cursor),
            records = order_.Take(RowsPerTask(), total)] {
      Block block = storage_.Run([&] { return Read(records); });
      block.cursor = cursor;
      return block;
    };
  }

  bool exhausted() const override { return exhausted_; }

  // Not on the Loader's threads, since it may wait for another rank.
  void StartFindingIndex() {
    builder_ = context().BlockingThreads(1);
    context().Launch(
        [this] {
          try {
            FindIndex();
          } catch (...) {
            error_ = std::current_exception();
          }
          found_ = true;
        },
        builder_.get());
  }

  void FindIndex() {
    const auto stop_with_the_pass = [this](int64_t /*done*/,
                                           int64_t /*total*/) {
      if (context().stopped())
        throw Error(Code::kCancelled, "The pass has ended.");
    };
    IndexStore::Result result = run_.source->indexes().Get(
        {static_cast<int>(context().threads()), stop_with_the_pass}, false);
    if (!result.not_kept.empty())
      context().warnings().Add("index", result.not_kept);
    finder_.emplace(*run_.source, std::move(result.index));
  }

  int64_t RowsPerTask() const {
    // A compressed record costs half a frame's decompression.
    const int64_t max = run_.source->can_cut() ? 1024 : 32;
    // A task asks for all its records at once.
    const int64_t bytes =
        storage_.remote()
            ? storage_.capacity() / kDownloadingTasks / 4
            : static_cast<int64_t>(budget().BlockBytes(kBlockBytes, 16));
    return std::min(
        max, bytes / (run_.source->total_bytes() / finder_->records() + 1) + 1);
  }

  // Starts to download the records, with one request for those that are near
  // each other. The result keeps the bytes alive.
  std::vector<std::unique_ptr<RemoteFile>> StartDownloads(
      const std::vector<RecordIndex::Entry>& entries) {
    constexpr int64_t kMaxGap = int64_t{32} << 10;
    // Where a frame ends is not known.
    constexpr int64_t kFrameBytes = int64_t{256} << 10;
    constexpr int64_t kNextHeader = 128;
    const auto range = [&](const RecordIndex::Entry& entry) {
      const int64_t size = run_.source->FileSize(entry.file);
      const int64_t frame = entry.at.frame.stored_offset;
      if (frame == 0 && (run_.source->can_cut() || entry.at.offset == 0)) {
        return std::pair(entry.at.offset,
                         std::min(entry.end, size) + kNextHeader);
      }
      return std::pair(frame, frame + kFrameBytes);
    };
    std::vector<std::unique_ptr<RemoteFile>> held;
    for (size_t i = 0; i < entries.size();) {
      const int32_t file = entries[i].file;
      auto [begin, end] = range(entries[i]);
      while (++i < entries.size() && entries[i].file == file &&
             range(entries[i]).first <= end + kMaxGap) {
        end = range(entries[i]).second;
      }
      if (held.emplace_back(
              storage_.StartDownloads((*run_.source->files())[file])))
        held.back()->Prefetch(begin, end);
    }
    return held;
  }

  Block Read(const std::vector<int64_t>& records) {
    std::vector<uint32_t> order(records.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(
        order, [&](uint32_t a, uint32_t b) { return records[a] < records[b]; });
    // All at once, so that the index's cache misses overlap.
    std::vector<RecordIndex::Entry> entries;
    entries.reserve(order.size());
    for (const uint32_t row : order)
      entries.push_back(finder_->Find(records[row]));

    std::vector<std::unique_ptr<RemoteFile>> held;
    if (storage_.remote()) held = StartDownloads(entries);
    const Block sorted = ReadSorted(entries, Checks::kPerFile);

    std::vector<uint32_t> places(order.size());
    for (uint32_t i = 0; i < order.size(); ++i) places[order[i]] = i;
    BlockBuilder builder(sorted.schema, places.size());
    builder.Keep(sorted, places.size());
    for (const uint32_t place : places) builder.Append(sorted, place);
    return builder.Finish();
  }

  Block ReadSorted(const std::vector<RecordIndex::Entry>& entries,
                   Checks checks) const {
    RecordRows rows(run_, entries.size());
    Scanner scanner(run_.source->format(), run_.source->options(),
                    run_.context->pool(), kBlockBytes / 4);
    if (checks == Checks::kPerFile) scanner.DeferChecks();
    for (size_t i = 0; i < entries.size(); ++i) {
      if (i > 0 && entries[i].file != entries[i - 1].file) scanner.Close();
      ReadOne(entries[i], scanner, rows);
    }
    scanner.Close();
    // Read again, so that each record of a changed file gets the error.
    if (scanner.saw_change()) return ReadSorted(entries, Checks::kPerRead);
    return std::move(rows).Finish(scanner.bytes_read());
  }

  void ReadOne(const RecordIndex::Entry& entry, Scanner& scanner,
               RecordRows& rows) const {
    try {
      scanner.set_horizon(entry.end);
      if (!scanner.is_open() || !scanner.SkipTo(entry.at)) {
        run_.OpenFile(scanner, entry.file, entry.at);
      }
      const std::optional<std::string_view> value = scanner.Next();
      if (!value) {
        Fail(Code::kFailedPrecondition,
             "There is no record here: the file has changed since it was "
             "indexed.");
      }
      rows.Add(entry.file, entry.at, *value, scanner.buffer());
    } catch (const std::exception&) {
      rows.AddFault(entry.file, entry.at,
                    entry.end == FileSplit::kEnd ? -1 : entry.end);
      scanner.Close();
    }
  }

  SourceRun run_;
  Storage storage_;
  RecordOrder order_;
  bool exhausted_ = false;
  std::shared_ptr<Executor> builder_;
  std::atomic<bool> found_ = false;  // Set once the next two may be read.
  std::optional<RecordFinder> finder_;
  std::exception_ptr error_;
};

}  // namespace

std::unique_ptr<Stage> OpenIndexed(const SourceOp& source,
                                   const OpenArgs& args) {
  return std::make_unique<IndexedSource>(source, args);
}

}  // namespace pipeline::internal
