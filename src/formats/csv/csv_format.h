// Cuts one CSV file into rows.

#ifndef PIPELINE_FORMATS_CSV_CSV_FORMAT_H_
#define PIPELINE_FORMATS_CSV_CSV_FORMAT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/format.h"
#include "pipeline/tables.h"
#include "src/formats/csv/csv_layout.h"

namespace pipeline::internal {

class CsvFormat : public Format {
 public:
  // The source's own format, which only gives the settings. Each file is read
  // by one that has its layout.
  explicit CsvFormat(const ReadCsvOptions& options)
      : CsvFormat(options, {}, 0) {
    settings_ = Describe(options);
  }
  CsvFormat(const ReadCsvOptions& options, CsvLayout layout, int64_t file_size);

  const CsvLayout& layout() const { return layout_; }

  // Whether rows of bare separators are left out.
  static bool SkipsEmptyRows(const ReadCsvOptions& options);
  // Whether any reader of the file has left one out.
  bool met_empty_row() const { return met_empty_row_; }

  std::string Name() const override { return "Csv"; }
  std::string Settings() const override { return settings_; }
  bool IsText() const override { return true; }
  std::string Encoding() const override { return encoding_; }
  bool Refuses(FileKind kind) const override {
    // Without a header, the first cell may hold JSON.
    const bool json = kind == FileKind::kJsonl || kind == FileKind::kJsonList;
    return kind == FileKind::kWebPage || (json && has_header_);
  }
  void SkipHeader(ByteReader& in) const override;
  void SkipGap(ByteReader& in) const override;
  std::optional<std::string_view> Next(ByteReader& in) const override;
  bool CanSplit() const override { return true; }
  void Synchronize(ByteReader& in) const override;

 private:
  class Hypothesis;

  static std::string Describe(const ReadCsvOptions& options);
  // If the line ahead seems to lie in a quoted cell: where that cell ends.
  size_t EndOfOpenCell(ByteReader& in) const;

  CsvLayout layout_;
  std::string settings_;
  std::string encoding_;
  bool has_header_;
  bool skip_empty_rows_;
  size_t max_line_bytes_;
  size_t region_bytes_;
  // A cache that never changes a result: for each region, how many bytes before
  // the end of the next region are known to hold no quote.
  mutable std::vector<std::atomic<int32_t>> unquoted_;
  mutable std::atomic<bool> met_empty_row_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_CSV_CSV_FORMAT_H_
