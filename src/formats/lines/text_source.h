// What the sources of text tables share: looking at their first rows, and
// saying on which line something is wrong.

#ifndef PIPELINE_FORMATS_LINES_TEXT_SOURCE_H_
#define PIPELINE_FORMATS_LINES_TEXT_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/file_format.h"
#include "src/readers/source.h"
#include "src/text/table_builder.h"

namespace pipeline::internal {

// Its marks are where the source's lines end.
OffsetNumbers LineNumbers(const SourceOp& source);

class TextSource : public SourceOp {
 public:
  using SourceOp::SourceOp;

  // Calls `visit(address, record)` for the records that types are inferred
  // from, or until it returns false. Returns true if they were all that there
  // are.
  bool Sample(
      const std::function<bool(const Address&, std::string_view)>& visit) const;

  // "Line 7, column 3", where `before` is the record's text up to that place.
  // A `column` of 0 is left out.
  std::string Place(const Address& address, std::string_view before,
                    size_t column) const;

 private:
  mutable OffsetNumbers lines_ = LineNumbers(*this);
};

// The `columns`, or else the features' names. Throws InvalidArgument if a name
// comes twice, or a feature is none of the columns.
std::vector<std::string> WantedNames(const Features& features,
                                     const std::vector<std::string>& columns);
// For each name its feature, or null if it has none.
std::vector<const Feature*> FindFeatures(const Features& features,
                                         const std::vector<std::string>& names);

// Appends those that are not among `names`.
void AddFeatureNames(const Features& features, std::vector<std::string>& names);

// `table`, with the options that all tables of text have taken from `options`.
template <typename TableOptions>
TableOptions WithTableOptions(TableOptions table,
                              const FormatOptions& options) {
  table.features = options.features;
  table.columns = options.columns;
  table.encoding = options.encoding;
  table.max_json_depth = options.max_json_depth;
  table.compression = options.compression;
  table.source = options.source;
  return table;
}

Schema SchemaOf(const ColumnSpecs& specs);
// For a saved state.
std::string DescribeSpecs(const ColumnSpecs& specs);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_LINES_TEXT_SOURCE_H_
