// A path or URL as the file that libparquet reads, and its failures as Errors.

#ifndef PIPELINE_PARQUET_LIBPARQUET_SOURCE_H_
#define PIPELINE_PARQUET_LIBPARQUET_SOURCE_H_

#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <parquet/exception.h>
// Without these, clang-tidy takes the Tensor and Float16 of Arrow for ours.
#include <arrow/tensor.h>
#include <arrow/util/float16.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/file_system.h"
#include "pipeline/internal/parquet_table.h"

namespace pipeline::internal {

// These throw what libparquet itself does.
inline void CheckArrow(const arrow::Status& status) {
  if (!status.ok()) throw parquet::ParquetStatusException(status);
}
template <typename T>
T ArrowValue(arrow::Result<T> result) {
  CheckArrow(result.status());
  return std::move(result).ValueUnsafe();
}

// It holds no descriptor: a read outside the expected ranges opens the file
// anew, which also checks that it has not changed.
class ParquetSource final : public arrow::io::RandomAccessFile {
 public:
  explicit ParquetSource(const TableFile& file);

  // Starts to download them, if it is a URL.
  void Expect(std::vector<std::pair<int64_t, int64_t>> ranges,
              int64_t read_ahead);

  // Calls `decode`, and tells damage, which may be skipped, from other
  // failures. `what` begins the message.
  template <typename Decode>
  auto Guarded(const std::string& what, const Decode& decode) {
    try {
      return decode();
    } catch (const parquet::ParquetException& error) {
      Throw(what, error);
    }
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return offset_; }
  arrow::Result<int64_t> GetSize() override { return file_.size; }
  arrow::Status Seek(int64_t offset) override;
  arrow::Result<int64_t> Read(int64_t size, void* out) override;
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override;

 private:
  struct Part {
    DownloadRange range;
    pipeline::RandomAccessFile file;
    std::string whole{};
  };

  int64_t Available(int64_t size) const;
  size_t Fill(std::span<char> out);
  [[noreturn]] void Throw(const std::string& what,
                          const parquet::ParquetException& error) const;

  FileInfo file_;
  bool is_local_;
  int64_t offset_ = 0;
  std::vector<Part> parts_;
  // Kept from libparquet, which would call it damage.
  std::exception_ptr failure_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_PARQUET_LIBPARQUET_SOURCE_H_
