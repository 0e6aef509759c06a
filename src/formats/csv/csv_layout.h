// Works out from a file's first rows what the options leave open: its dialect,
// where its table begins, and what the columns are called.

#ifndef PIPELINE_FORMATS_CSV_CSV_LAYOUT_H_
#define PIPELINE_FORMATS_CSV_CSV_LAYOUT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/tables.h"
#include "src/base/text.h"
#include "src/formats/csv/csv_syntax.h"
#include "src/text/number_text.h"

namespace pipeline::internal {

struct CsvLayout {
  struct Heading {
    std::string name;
    bool unnamed = false;  // Its name is made from its index.
    bool unused = false;   // Unnamed and empty, as after a trailing separator.
  };

  CsvDialect dialect;
  NumberStyle numbers;
  std::vector<Heading> columns;  // None in an empty file.
  std::string header;            // Its text, if it has several columns.
  size_t data_offset = 0;

  // What the first rows have.
  bool has_line_breaks = false;  // In a cell.
  bool has_bare_quotes = false;  // Inside a cell that is not quoted.
  // Whether a cell in the first rows needs its quotes, as a CSV writer's do.
  bool shows_quoting = false;
  // Whether rows are checked for quotes that may be text. False if `quoting`
  // was given, or if a file that is not tab-separated shows its quoting.
  bool checks_quotes = false;

  // As in files that were joined end to end.
  bool RepeatsHeader(std::string_view row) const {
    return !header.empty() && WithoutByteOrderMark(row) == header;
  }
};

struct CsvHead {
  std::string_view bytes;
  bool whole = false;  // They are all of the file.
  bool final = false;  // No more will be read.
};

// Nothing if it needs more bytes. The `wanted` names help to find the header.
// Throws InvalidArgument, naming an option, if the file is ambiguous.
std::optional<CsvLayout> DetectLayout(const CsvHead& head,
                                      const ReadCsvOptions& options,
                                      const std::vector<std::string>& wanted);

// Throws InvalidArgument if they contradict each other.
void CheckCsvOptions(const ReadCsvOptions& options);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_CSV_CSV_LAYOUT_H_
