// Reads windows or documents by their numbers. A task sorts its records, so
// that neighbours are read together, and its rows are views of one buffer.

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "kernels/cast.h"
#include "src/base/fail.h"
#include "src/engine/task_stage.h"
#include "src/formats/tokens/token_order.h"
#include "src/formats/tokens/token_source.h"
#include "src/readers/storage.h"

namespace pipeline::internal {
namespace {

// How many of the source's first records a take downstream may want.
int64_t WantedOfTokens(const TokenSource& source, const OpenArgs& args) {
  if (!args.order.shuffle || args.order.shuffle->last == nullptr)
    return source.records();
  const SourcePlaces& last = *args.order.shuffle->last;
  const auto found = last.find(&source);
  if (found == last.end()) return 0;
  const auto [file, record] = found->second;
  if (file < 0 || file >= source.file_count() || record < 0 ||
      record >= source.records())
    return source.records();  // Only a damaged state gives such a place.
  return source.FirstOf(file) + record + 1;
}

class TokenStage : public TaskStage {
 public:
  TokenStage(const TokenSource& source, const OpenArgs& args)
      : TaskStage(args, source.has_urls() ? kDownloadingTasks : 0),
        source_(&source),
        copy_(static_cast<uint32_t>(args.order.branch)),
        mean_bytes_(
            source.total_bytes() / std::max<int64_t>(source.records(), 1) + 1),
        reports_tails_(args.sharding.shard.rank == 0 &&
                       !args.downstream.dry_run),
        storage_(args.context, args.budget(),
                 {source.has_urls(), source.total_bytes()}, 1, kHeadBytes),
        order_(args, source.records(), WantedOfTokens(source, args),
               mean_bytes_) {
    if (reports_tails_ && !source.dropped().warning.empty())
      context().warnings().Add(source.info().name, source.dropped().warning);
  }

 private:
  static constexpr int kDownloadingTasks = 8;

  std::function<Block()> PlanTask() override {
    std::function<Block()> task;
    if (order_.left() > 0) {
      auto cursor = order_.NextCursor();
      task = [this, cursor = std::move(cursor),
              records = order_.Take(RecordsPerTask())] {
        Block block = storage_.Run([&] { return Read(records); });
        block.cursor = cursor;
        return block;
      };
    }
    if (order_.left() == 0 && std::exchange(reports_tails_, false))
      context().counters().records_dropped += source_->dropped().tails;
    return task;
  }

  bool exhausted() const override {
    return order_.left() == 0 && !reports_tails_;
  }

  int64_t RecordsPerTask() const {
    constexpr size_t kLocalBytes = size_t{256} << 10;
    constexpr size_t kRemoteBytes = size_t{2} << 20;
    constexpr int64_t kMaxRecords = 2048;
    const auto bytes = static_cast<int64_t>(budget().BlockBytes(
        storage_.remote() ? kRemoteBytes : kLocalBytes, 64));
    // Windows that overlap are larger than their share of the files.
    const int64_t record =
        std::max(mean_bytes_, source_->options().length.value_or(0) *
                                  source_->file(0).width());
    return std::min(bytes / record + 1, kMaxRecords);
  }

  Block Read(const std::vector<int64_t>& records) {
    std::vector<uint32_t> rows(records.size());
    std::iota(rows.begin(), rows.end(), 0);
    if (!std::ranges::is_sorted(records))
      std::ranges::sort(rows, {}, [&](uint32_t row) { return records[row]; });
    std::vector<Address> sorted;
    sorted.reserve(rows.size());
    for (const uint32_t row : rows) {
      sorted.push_back(source_->AddressOf(records[row]));
      sorted.back().copy = copy_;
    }

    BufferPool& pool = context().pool();
    std::vector<ByteRange> ranges =
        source_->Locate(sorted, storage_.downloads(), &pool);
    for (ByteRange& range : ranges) RefuseIfTooLarge(range);
    const Buffer buffer = ReadRanges(ranges, storage_.downloads(), &pool);

    Block block(source_->schema());
    block.addresses.resize(rows.size());
    ColumnBuilder tokens(block.schema->front(), rows.size(), &pool);
    int64_t bytes = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Address& address = block.addresses[rows[i]] = sorted[i];
      try {
        SetRow(tokens, rows[i], source_->file(address.file), ranges[i], buffer);
        bytes += ranges[i].end - ranges[i].begin;
      } catch (const Error& error) {
        block.faults.push_back(FaultOf(error, rows[i], address, ranges[i]));
      }
      if (records[rows[i]] + 1 == source_->FirstOf(address.file + 1))
        ++context().counters().files_completed;
    }
    std::ranges::sort(block.faults, {}, &Fault::row);
    block.columns[0] = tokens.Finish();
    // So that a few scattered records pin no large buffer.
    if (std::cmp_less(2 * bytes, buffer.capacity)) Compact(block, pool);
    context().counters().records_read +=
        std::ssize(rows) - std::ssize(block.faults);
    context().counters().bytes_read += bytes;
    return block;
  }

  void RefuseIfTooLarge(ByteRange& range) const {
    const int64_t limit = source_->options().source.max_record_bytes;
    if (range.end - range.begin <= limit) return;
    range.file = nullptr;
    range.error = std::make_exception_ptr(
        Error(Code::kResourceExhausted,
              fmt::format("The record is over the limit of {} bytes. If it is "
                          "sound, raise {}.",
                          limit, Option("max_record_bytes"))));
  }

  void SetRow(ColumnBuilder& tokens, size_t row, const TokenFile& file,
              const ByteRange& range, const Buffer& buffer) const {
    if (range.error) std::rethrow_exception(range.error);
    const std::array shape = {(range.end - range.begin) / file.width()};
    const DType dtype = source_->schema()->front().dtype;
    if (file.dtype == dtype) {
      tokens.SetView(row, range.data, shape);
      tokens.Keep(buffer);
    } else {
      CastValues(file.dtype, range.data, shape[0], dtype,
                 tokens.Allocate(row, shape));
    }
  }

  Fault FaultOf(const Error& error, size_t row, const Address& address,
                const ByteRange& range) const {
    // A document that was not found has no offset.
    RecordPlace place = {source_->NameOf(address.file), address.offset,
                         range.end > 0 ? range.begin : -1};
    return {.row = row,
            .error = std::make_exception_ptr(
                source_->info().Annotate(error, std::move(place))),
            .damage = error.code() == Code::kDataLoss};
  }

  const TokenSource* source_;
  uint32_t copy_;  // For its rows' addresses.
  int64_t mean_bytes_;
  bool reports_tails_;  // One rank counts them all, at the end of its share.
  Storage storage_;
  TokenOrder order_;
};

}  // namespace

std::unique_ptr<Stage> TokenSource::Open(const OpenArgs& args) const {
  return std::make_unique<TokenStage>(*this, args);
}

}  // namespace pipeline::internal
