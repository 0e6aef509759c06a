// Finds quotes that may be text rather than CSV's quoting. Much tab-separated
// data is written with no quoting, and has sentences that begin with a quote.

#ifndef PIPELINE_FORMATS_CSV_CSV_QUOTES_H_
#define PIPELINE_FORMATS_CSV_CSV_QUOTES_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "src/formats/csv/csv_layout.h"

namespace pipeline::internal {

struct DoubtfulQuote {
  size_t position = 0;  // Of its cell, in the row.
  size_t column = 0;    // From 1.
  std::string problem;  // It names the option that settles it.
};

// The row's first quote that puts the whole file's quoting in doubt. Dropping
// that row is no cure, since others may have lost quotes that were text.
std::optional<DoubtfulQuote> FindDoubtfulQuote(std::string_view row,
                                               const CsvLayout& layout);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_CSV_CSV_QUOTES_H_
