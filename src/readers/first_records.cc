// Measures a file's first records.

#include <algorithm>
#include <memory>

#include "src/readers/source.h"

namespace pipeline::internal {

bool IsFaultOfContents(const Error& error) {
  return error.code() == Code::kDataLoss ||
         error.code() == Code::kInvalidArgument ||
         error.code() == Code::kUnimplemented;
}

FirstRecords FirstRecords::Of(const SourceOp& source, int64_t file) {
  constexpr int64_t kSampledBytes = int64_t{64} << 10;
  constexpr int64_t kAlwaysRead = int64_t{1} << 20;
  constexpr double kUsualCompression = 3;
  const int64_t size = source.FileSize(file);
  ReadOptions options = source.options();
  options.source.max_record_bytes = options.source.max_line_bytes =
      std::max(size / 8, kAlwaysRead);
  const auto pool = std::make_shared<BufferPool>(0);
  Scanner scanner(source.format(), options, *pool, kSampledBytes);
  FirstRecords first;
  // A damaged record counts too, so that repairing it moves no cut.
  const auto pass_record = [&scanner] {
    try {
      return scanner.Next().has_value();
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss || !scanner.SkipDamage()) throw;
      return true;
    }
  };
  try {
    source.OpenFile(scanner, file);
    const double ratio = scanner.compressed() ? kUsualCompression : 1;
    for (int64_t begin = scanner.bookmark().offset;
         begin < kSampledBytes && pass_record();
         begin = scanner.bookmark().offset) {
      ++first.count;
      first.stored_bytes =
          static_cast<double>(scanner.bookmark().offset) / ratio;
      first.largest =
          std::max(first.largest, scanner.bookmark().offset - begin);
    }
    if (!scanner.is_open()) first.stored_bytes = static_cast<double>(size);
  } catch (const Error& error) {
    if (scanner.refused_record()) {
      ++first.count;
      first.stored_bytes += static_cast<double>(options.source.max_line_bytes);
      first.largest = size;
    } else if (!IsFaultOfContents(error)) {
      throw;
    }
  }
  if (first.count == 0) return {1, kSampledBytes};
  return first;
}

}  // namespace pipeline::internal
