// What both a table's schema and the reading of a row group ask of columns.

#ifndef PIPELINE_PARQUET_COLUMNS_H_
#define PIPELINE_PARQUET_COLUMNS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/internal/parquet_table.h"

namespace pipeline::internal {

// Fields in the order in which their names first came. Of two with one name,
// the later counts.
class NamedFields {
 public:
  NamedFields() = default;
  explicit NamedFields(const std::vector<ArrowNode>& fields) {
    for (const ArrowNode& field : fields) Set(field);
  }

  void Set(const ArrowNode& field);
  const ArrowNode* Find(std::string_view name) const;
  const std::vector<ArrowNode>& all() const { return fields_; }

  // The names that lead to a column or member, as far as structs hold it. None
  // if there is no such column.
  std::vector<std::string> RouteTo(std::string_view path) const;

 private:
  std::vector<ArrowNode> fields_;
  std::map<std::string, size_t, std::less<>> places_;
};

// The field with nested lists of fixed sizes for each extension type that says
// that its values are tensors, or nothing if it has none.
std::optional<ArrowNode> WithTensorsAsLists(const ArrowNode& field);

// An index with a name is a column, but pandas only describes one that counts
// evenly. By name, the start and the step of those.
std::map<std::string, std::pair<int64_t, int64_t>> RangeIndexes(
    const ParquetFooter& footer);

}  // namespace pipeline::internal

#endif  // PIPELINE_PARQUET_COLUMNS_H_
