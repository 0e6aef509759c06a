// ReadParquet(): ReadArrow(), with libparquet as the decoder.

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "pipeline/error.h"
#include "pipeline/parquet.h"
#include "pipeline/printable.h"
#include "pipeline/stores.h"
#include "src/parquet/libparquet/batches.h"

namespace pipeline {
namespace internal {
namespace {

class LibparquetTable {
 public:
  LibparquetTable(std::vector<TableFile> files,
                  const ReadParquetOptions& options)
      : files_(std::move(files)), columns_{options.columns} {
    std::vector<std::string> defaults;
    defaults.reserve(options.defaults.size());
    for (const auto& entry : options.defaults) defaults.push_back(entry.first);
    std::deque<std::shared_ptr<ParquetSource>> started;
    size_t latest = 0;
    const auto footer_of = [&](size_t file) {
      latest = file;
      if (file < listing_.size()) return Footer(file);
      constexpr size_t kFootersAtOnce = 32;
      while (started.size() < std::min(kFootersAtOnce, files_.size() - file))
        started.push_back(StartFooter(file + started.size()));
      auto footer = Footer(file, started.front());
      started.pop_front();
      List(files_[file].info, *footer);
      return footer;
    };
    try {
      columns_.node = TableSchema(files_, footer_of, MergeWithArrow,
                                  options.columns, defaults);
      columns_.schema = ImportNode(columns_.node);
    } catch (const parquet::ParquetException& error) {
      throw Error(Code::kDataLoss,
                  "The columns of " + ShownFile(files_[latest].info.name) +
                      " cannot be read: " + Escaped(error.what()) + ".");
    }
  }

  std::vector<ArrowFile> TakeListing() { return std::move(listing_); }
  const ArrowNode& schema() const { return columns_.node; }

  // Thread-safe.
  ArrowBatches Open(size_t file, int group) {
    return DecodeRowGroup(columns_, files_[file], *Footer(file), group);
  }

 private:
  void List(const FileInfo& info, const ParquetFooter& footer) {
    std::vector<int64_t> rows;
    for (const auto& group : footer.Groups()) rows.push_back(group.rows);
    listing_.push_back({info.name, info.size, std::move(rows),
                        RowGroupBytes(footer, columns_.asked_for),
                        info.version});
  }

  std::shared_ptr<ParquetSource> StartFooter(size_t file) const {
    // libparquet reads this much of the end, in the hope that it holds the
    // footer.
    constexpr int64_t kTailBytes = 64 << 10;
    auto source = std::make_shared<ParquetSource>(files_[file]);
    const int64_t size = files_[file].info.size;
    source->Expect({{size - kTailBytes, size}}, kTailBytes);
    return source;
  }

  static size_t KeptBytes(const LibparquetFooter& footer) {
    return std::max<size_t>(footer.metadata()->size(), 4 << 10);
  }

  // The latest footers are kept.
  std::shared_ptr<LibparquetFooter> Footer(
      size_t file, const std::shared_ptr<ParquetSource>& started = nullptr) {
    // As they are stored. Parsed, they take several times as much.
    constexpr size_t kMaxBytes = 8 << 20;
    constexpr size_t kAlwaysKept = 16;
    std::unique_lock lock(mutex_);
    if (const auto kept = kept_.find(file); kept != kept_.end())
      return kept->second;
    lock.unlock();
    auto footer = std::make_shared<LibparquetFooter>(
        files_[file], started ? started : StartFooter(file));
    lock.lock();
    if (!kept_.try_emplace(file, footer).second) return footer;
    order_.push_back(file);
    kept_bytes_ += KeptBytes(*footer);
    while (kept_bytes_ > kMaxBytes && kept_.size() > kAlwaysKept) {
      kept_bytes_ -= KeptBytes(*kept_.extract(order_.front()).mapped());
      order_.pop_front();
    }
    return footer;
  }

  std::vector<TableFile> files_;
  TableColumns columns_;
  std::vector<ArrowFile> listing_;

  std::mutex mutex_;  // For those below.
  std::map<size_t, std::shared_ptr<LibparquetFooter>> kept_;
  std::deque<size_t> order_;
  size_t kept_bytes_ = 0;
};

}  // namespace
}  // namespace internal

Dataset ReadParquet(const Files& files, const ReadParquetOptions& options,
                    const Location& at) {
  const auto table = std::make_shared<internal::LibparquetTable>(
      ListTable(PinRevisions(files.specs()), options.max_shards), options);
  const std::unique_ptr<ArrowSchema, void (*)(ArrowSchema*)> schema(
      table->schema().NewSchema(), ArrowNode::DeleteSchema);
  return ReadArrow(
      table->TakeListing(), *schema,
      [table](int64_t file, int64_t group) {
        return table->Open(file, static_cast<int>(group));
      },
      {options.columns, options.defaults, options.shapes}, at);
}

}  // namespace pipeline
