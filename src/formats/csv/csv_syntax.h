// Where the rows and cells of CSV begin and end: RFC 4180, except that a quote
// in the middle of a cell is just a character.

#ifndef PIPELINE_FORMATS_CSV_CSV_SYNTAX_H_
#define PIPELINE_FORMATS_CSV_CSV_SYNTAX_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "pipeline/format.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {

struct CsvDialect {
  char separator = ',';
  bool quoting = true;
  bool trim = false;

  bool IsSpace(char c) const {
    return (c == ' ' || c == '\t') && c != separator;
  }
  bool IsEmptyRow(std::string_view row) const {
    return std::ranges::all_of(
        row, [&](char c) { return c == separator || IsSpace(c); });
  }
};

// Without spaces and tabs at either end.
std::string_view Trimmed(std::string_view text);

// These take and give positions as Seek() does.

// The quote that ends the cell in which `from` lies. It gives up, with
// kNotFound, at the end of the file or at `limit`.
size_t ClosingQuote(ByteReader& in, size_t from, size_t limit = kNotFound);
// Whether a cell may end before `at`, as it must after its closing quote.
bool EndsCell(ByteReader& in, size_t at, const CsvDialect& dialect);
// The line end of the row that has a cell's start at `from`. A cell whose
// quotes are wrong ends with its first line, so that it swallows no other rows.
size_t EndOfRow(ByteReader& in, size_t from, const CsvDialect& dialect,
                size_t limit = kNotFound);

struct CsvCell {
  enum class Form : uint8_t {
    kBare,
    kQuoted,
    kEscaped,   // Quoted, with doubled quotes in it.
    kUnclosed,  // The rest of the row.
    kOverrun,   // More follows the closing quote.
  };

  bool malformed() const { return form >= Form::kUnclosed; }
  // With single quotes for doubled ones, perhaps in `scratch`.
  std::string_view Unescaped(std::string& scratch) const;
  // The same for an escaped cell, in `room` for all of `text`.
  std::string_view UnescapeTo(char* room) const;

  std::string_view text;
  Form form = Form::kBare;
};

class CellReader {
 public:
  CellReader(std::string_view row, const CsvDialect& dialect)
      : row_(row), dialect_(dialect) {}

  bool done() const { return at_ > row_.size(); }
  // Of the next cell.
  size_t position() const { return at_; }

  CsvCell Next() {
    if (dialect_.trim || (at_ < row_.size() && row_[at_] == '"')) {
      return NextQuotedOrTrimmed();
    }
    return {TakeBare()};
  }

 private:
  std::string_view TakeBare() {
    const size_t begin = at_;
    const size_t end =
        std::min(FindAny(row_, at_, dialect_.separator), row_.size());
    at_ = end + 1;
    return {row_.data() + begin, end - begin};
  }
  CsvCell NextQuotedOrTrimmed();

  std::string_view row_;
  CsvDialect dialect_;
  size_t at_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_CSV_CSV_SYNTAX_H_
