#include "src/parquet/libparquet/source.h"

#include <arrow/buffer.h>

#include <algorithm>

#include "pipeline/error.h"
#include "pipeline/printable.h"

namespace pipeline::internal {

ParquetSource::ParquetSource(const TableFile& file)
    : file_{file.path.value_or(file.info.name), file.info.size,
            file.info.version},
      is_local_(file.path.has_value()) {}

void ParquetSource::Expect(std::vector<std::pair<int64_t, int64_t>> ranges,
                           int64_t read_ahead) {
  if (is_local_) return;
  parts_.clear();
  for (const DownloadRange& range :
       DownloadRanges(std::move(ranges), file_.size, read_ahead)) {
    parts_.push_back(
        {range, pipeline::RandomAccessFile(file_, range.read_ahead)});
    parts_.back().file.Prefetch(range.begin, range.end);
  }
}

arrow::Status ParquetSource::Seek(int64_t offset) {
  if (offset < 0) return arrow::Status::Invalid("An offset is negative");
  offset_ = offset;
  return arrow::Status::OK();
}

int64_t ParquetSource::Available(int64_t size) const {
  return std::max<int64_t>(std::min(size, file_.size - offset_), 0);
}

size_t ParquetSource::Fill(std::span<char> out) {
  auto part = std::partition_point(
      parts_.begin(), parts_.end(),
      [&](const Part& each) { return each.range.begin <= offset_; });
  if (part == parts_.begin() || offset_ + std::ssize(out) > (--part)->range.end)
    return pipeline::RandomAccessFile(file_).Read(offset_, out);
  const DownloadRange& range = part->range;
  if (!range.keep_whole) return part->file.Read(offset_, out);
  if (part->whole.empty()) {
    std::string whole(range.end - range.begin, '\0');
    whole.resize(part->file.Read(range.begin, whole));
    part->whole = std::move(whole);
  }
  return part->whole.copy(out.data(), out.size(), offset_ - range.begin);
}

arrow::Result<int64_t> ParquetSource::Read(int64_t size, void* out) {
  size = Available(size);
  if (size == 0) return size;
  try {
    size = static_cast<int64_t>(
        Fill({static_cast<char*>(out), static_cast<size_t>(size)}));
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    return arrow::Status::IOError("The file cannot be read");
  }
  offset_ += size;
  return size;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> ParquetSource::Read(
    int64_t size) {
  ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> buffer,
                        arrow::AllocateBuffer(Available(size)));
  ARROW_ASSIGN_OR_RAISE(size, Read(buffer->size(), buffer->mutable_data()));
  return arrow::SliceBuffer(buffer, 0, size);
}

void ParquetSource::Throw(const std::string& what,
                          const parquet::ParquetException& error) const {
  if (failure_) std::rethrow_exception(failure_);
  // A file that has changed is not reported as damaged: opening it throws.
  if (is_local_) const pipeline::RandomAccessFile unchanged(file_);
  Code code = Code::kDataLoss;
  std::string reason = error.what();
  if (const auto* known =
          dynamic_cast<const parquet::ParquetStatusException*>(&error)) {
    if (known->status().IsOutOfMemory()) code = Code::kResourceExhausted;
    if (known->status().IsNotImplemented()) code = Code::kUnimplemented;
    reason = known->status().message();
  }
  reason.erase(reason.find_last_not_of(". \n") + 1);
  // It may quote the file.
  throw Error(code, what + ": " + Escaped(reason) + ".");
}

}  // namespace pipeline::internal
