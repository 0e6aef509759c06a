// Finds quotes that may be text rather than CSV's quoting. Much tab-separated
// data is written with no quoting, and has sentences that begin with a quote.

#include <algorithm>
#include <vector>

#include "src/formats/csv/csv_source.h"

namespace pipeline::internal {
namespace {

// In a real cell, this many lines hardly ever all have a row's width by chance.
constexpr size_t kConvincingLines = 8;

bool HasLineEnd(std::string_view text) {
  return FindAny(text, 0, '\n', '\r') != kNotFound;
}

// Whether it would be a whole row if quotes were text.
bool IsRowWithoutQuoting(std::string_view line, const CsvLayout& layout) {
  return 1 + std::ranges::count(line, layout.dialect.separator) ==
         std::ssize(layout.columns);
}

// Whether those rows have numbers in one column.
bool ShareNumberColumn(const std::vector<std::string_view>& rows,
                       const CsvLayout& layout) {
  std::vector<size_t> numbers(layout.columns.size());
  for (const std::string_view row : rows) {
    CellReader cells(row, {layout.dialect.separator, /*quoting=*/false});
    for (size_t& count : numbers) {
      count += IsNumberInSomeStyle(Trimmed(cells.Next().text)) ? 1 : 0;
    }
  }
  return std::ranges::count(numbers, rows.size()) > 0;
}

// The number of lines in `row`, if they could as well be rows that lie between
// two stray quotes. Otherwise 0.
size_t CountSwallowedRows(std::string_view row, const CsvLayout& layout) {
  std::vector<std::string_view> rows;
  size_t lines = 0;
  for (size_t at = 0; at < row.size();) {
    const size_t end = std::min(FindAny(row, at, '\n', '\r'), row.size());
    const std::string_view line = row.substr(at, end - at);
    if (!line.empty()) ++lines;
    if (!line.empty() && IsRowWithoutQuoting(line, layout)) {
      rows.push_back(line);
    } else if (at == 0 || end == row.size()) {
      return 0;
    }
    at = end + 1;
  }
  if (10 * rows.size() < 9 * lines) return 0;
  if (layout.shows_quoting &&
      (lines < kConvincingLines || layout.columns.size() == 1))
    return 0;
  // Prose has commas and semicolons, so there a few lines prove little.
  const char separator = layout.dialect.separator;
  if (separator == '\t' || separator == '|') return lines;
  const bool convincing =
      lines >= kConvincingLines || ShareNumberColumn(rows, layout);
  return convincing && layout.columns.size() > 1 ? lines : 0;
}

}  // namespace

std::optional<std::string> CsvSource::DoubtQuotes(const Address& address,
                                                  std::string_view row) const {
  const CsvLayout& layout = FileAt(address.file).format.layout();
  // With commas, RFC 4180 gives quotes their meaning.
  const bool may_be_text =
      layout.dialect.separator != ',' && !layout.shows_quoting;
  if (!layout.checks_quotes || !(may_be_text || HasLineEnd(row))) {
    return std::nullopt;
  }
  CellReader cells(row, layout.dialect);
  for (size_t column = 1; !cells.done(); ++column) {
    const size_t position = cells.position();
    const CsvCell cell = cells.Next();
    if (cell.form == CsvCell::Form::kBare) continue;
    std::string problem;
    if (HasLineEnd(cell.text)) {
      const size_t lines = CountSwallowedRows(row, layout);
      if (lines == 0) break;
      problem = fmt::format(
          "A quote opens a cell that joins {} lines, but each of them could be "
          "a row.",
          lines);
    } else if (may_be_text && IsRowWithoutQuoting(row, layout)) {
      if (cell.malformed()) {
        problem = fmt::format(
            "The cell {} begins with a quote, but is not quoted as in CSV.",
            Excerpt(cell.text));
      } else if (cell.form == CsvCell::Form::kQuoted &&
                 layout.has_bare_quotes) {
        problem = fmt::format(
            "The cell {} stands in quotes, but other cells have quotes that "
            "are part of their text.",
            Excerpt(cell.text));
      }
    }
    if (problem.empty()) continue;
    return fmt::format(
        "{}: {} If quotes have no meaning in this file, give {}, and otherwise "
        "{}.",
        Place(address, row.substr(0, position), column), problem,
        Option("quoting=False"), Option("quoting=True"));
  }
  return std::nullopt;
}

}  // namespace pipeline::internal
