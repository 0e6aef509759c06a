// A file's first rows under one guess at its separator, and what they suggest.

#ifndef PIPELINE_FORMATS_CSV_CSV_PREVIEW_H_
#define PIPELINE_FORMATS_CSV_CSV_PREVIEW_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "src/formats/csv/csv_syntax.h"
#include "src/text/number_text.h"

namespace pipeline::internal {

struct PreviewRow {
  std::string_view text;
  std::vector<CsvCell> cells;  // Trimmed.
  size_t begin = 0;
  size_t next = 0;         // Where the line after it begins.
  size_t filled = 0;       // How many cells are not empty.
  bool after_gap = false;  // It follows a blank line, or a row of separators.
  bool spaced = false;     // A space follows each separator.
  bool broken = false;     // It takes several lines.
  bool malformed = false;
};

class CsvPreview {
 public:
  // Reads from `from` on. The last row is left out unless the bytes are
  // `whole`.
  CsvPreview(std::string_view bytes, bool whole, size_t from,
             CsvDialect dialect, size_t max_rows);

  char separator() const { return separator_; }
  const std::vector<PreviewRow>& rows() const { return rows_; }
  // The commonest number of cells, and the share of the rows that have it.
  size_t width() const { return width_; }
  double regularity() const { return regularity_; }

  // The first row that is no title, comment or note about an export. Nothing if
  // the rows above it could as well be the header.
  std::optional<size_t> RowAfterCaptions() const;
  // Whether a row has numbers wherever the rows below it do.
  bool LooksLikeData(size_t row) const;
  // The same for text: it has a file name, an id or a label like those below
  // it, or only sentences.
  bool LooksLikeTextData(size_t row) const;
  // Whether a row just follows others of its kind, and so is no header,
  // whatever it says.
  bool ContinuesTable(size_t row) const;
  // The marks in the numbers from that row on.
  NumberStyle StyleFrom(size_t row) const;

 private:
  void Measure();
  // The cells of a column that have a value.
  std::vector<std::string_view> ValuesFrom(size_t row, size_t column) const;
  // Whether there is a gap above the row, and not between all rows.
  bool IsSetApart(size_t row) const;
  bool HasNumbersBelow(size_t row, size_t column) const;
  bool HasNameAboveNumbers(size_t row) const;

  char separator_;
  std::vector<PreviewRow> rows_;
  size_t width_ = 0;
  double regularity_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_CSV_CSV_PREVIEW_H_
