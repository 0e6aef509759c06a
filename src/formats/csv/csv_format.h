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
  // Stands for all of a source's files, and reads none.
  explicit CsvFormat(const ReadCsvOptions& options)
      : CsvFormat(options, {}, 0) {
    settings_ = Describe(options);
  }
  CsvFormat(const ReadCsvOptions& options, CsvLayout layout, int64_t file_size);

  const CsvLayout& layout() const { return layout_; }

  // Whether rows of bare separators are left out.
  static bool SkipsEmptyRows(const ReadCsvOptions& options);
  // Whether one has been, by any reader of the file.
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
  class Reading;

  static std::string Describe(const ReadCsvOptions& options);
  // If the line ahead seems to lie in a quoted cell: where that cell ends.
  size_t EndOfOpenCell(ByteReader& in) const;

  CsvLayout layout_;
  std::string settings_;
  std::string encoding_;
  bool has_header_;
  bool skip_empty_rows_;
  size_t max_line_bytes_;
  size_t stretch_;
  // For each stretch of the file, how far back from its end a search for quotes
  // is known to find none. It saves time, and decides nothing.
  mutable std::vector<std::atomic<int32_t>> unquoted_;
  mutable std::atomic<bool> met_empty_row_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_CSV_CSV_FORMAT_H_
