// The decisions about a Parquet table, with pyarrow as the decoder.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <tuple>

#include "pipeline/internal/parquet_table.h"
#include "pipeline/sniff.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

using ColumnNames = std::vector<std::string>;

// From a schema or a field of pyarrow's.
ArrowNode ToArrowNode(nb::handle exporter) {
  const nb::object capsule =
      Call(exporter.attr("__arrow_c_schema__"), nb::tuple());
  const void* schema = PyCapsule_GetPointer(capsule.ptr(), "arrow_schema");
  if (schema == nullptr) throw nb::python_error();
  return ArrowNode::From(*static_cast<const ArrowSchema*>(schema));
}

nb::capsule ToSchemaCapsule(const ArrowNode& node) {
  return {node.NewSchema(), "arrow_schema", [](void* schema) noexcept {
            ArrowNode::DeleteSchema(static_cast<ArrowSchema*>(schema));
          }};
}

// Wraps a Footer of _parquet_schema.py. The GIL is held all its life.
class PythonFooter final : public ParquetFooter {
 public:
  explicit PythonFooter(nb::handle footer) : footer_(nb::borrow(footer)) {}

  ArrowNode Stored() const override {
    return ToArrowNode(Ask<nb::object>("stored"));
  }
  int64_t Rows() const override { return Ask<int64_t>("rows"); }
  std::optional<std::string> Pandas() const override {
    return Ask<std::optional<std::string>>("pandas");
  }
  std::vector<Group> Groups() const override {
    std::vector<Group> groups;
    for (const auto& [rows, bytes] :
         Ask<std::vector<std::pair<int64_t, int64_t>>>("groups")) {
      groups.push_back({rows, bytes});
    }
    return groups;
  }
  ColumnNames LeafPaths() const override {
    return Ask<ColumnNames>("leaf_paths");
  }
  std::vector<Chunk> Chunks(int group,
                            const std::vector<int>& leaves) const override {
    using Listed = std::vector<std::tuple<std::string, int64_t, int64_t>>;
    std::vector<Chunk> chunks;
    for (const auto& [type, values, bytes] :
         Ask<Listed>("chunks", group, leaves)) {
      chunks.push_back({type, values, bytes});
    }
    return chunks;
  }
  int Leaves() const override { return Ask<int>("leaves"); }
  bool IsAllNull(int group, int leaf) const override {
    return Ask<bool>("is_all_null", group, leaf);
  }

 private:
  template <typename Result, typename... Args>
  Result Ask(const char* method, const Args&... args) const {
    return nb::cast<Result>(
        Call(footer_.attr(method), nb::make_tuple(args...)));
  }

  nb::object footer_;
};

// `merge(capsule)` gives a field, or as text why there is none.
MergeFields ToMergeFields(nb::handle merge) {
  return [merge](const ArrowNode& fields) -> MergedField {
    const nb::object merged =
        Call(merge, nb::make_tuple(ToSchemaCapsule(fields)));
    if (nb::isinstance<nb::str>(merged))
      return {std::nullopt, nb::cast<std::string>(merged)};
    return {ToArrowNode(merged), ""};
  };
}

// With its name, size, version, path, partition and has_new_columns.
using PlainTableFile =
    std::tuple<std::string, int64_t, std::string, std::optional<std::string>,
               TablePartition, bool>;

std::vector<PlainTableFile> ListPlainTable(const ColumnNames& specs,
                                           int64_t max_shards) {
  std::vector<PlainTableFile> files;
  for (const TableFile& file : ListTable(specs, max_shards)) {
    files.emplace_back(file.info.name, file.info.size, file.info.version,
                       file.path, file.partition, file.has_new_columns);
  }
  return files;
}

nb::capsule PythonTableSchema(
    const std::vector<std::tuple<std::string, TablePartition, bool>>& listed,
    nb::handle footer_of, nb::handle merge, const ColumnNames& columns,
    const ColumnNames& defaults) {
  std::vector<TableFile> files;
  files.reserve(listed.size());
  for (const auto& [name, partition, has_new_columns] : listed)
    files.push_back({{name}, std::nullopt, partition, has_new_columns});
  const auto footer = [&](size_t file) {
    return std::make_shared<PythonFooter>(
        Call(footer_of, nb::make_tuple(file)));
  };
  return ToSchemaCapsule(
      TableSchema(files, footer, ToMergeFields(merge), columns, defaults));
}

nb::object PythonWidestField(nb::handle fields, nb::handle merge) {
  const MergedField widest =
      WidestField(ToArrowNode(fields).children, ToMergeFields(merge));
  if (!widest.first) return nb::cast(widest.second);
  return ToSchemaCapsule(*widest.first);
}

nb::tuple PythonPlanReading(nb::handle table, nb::handle stored,
                            const std::set<std::string>& unlike,
                            const ColumnNames& columns,
                            const TablePartition& partition, nb::handle footer,
                            int group) {
  const RowGroupReading reading =
      PlanReading(ToArrowNode(table), ToArrowNode(stored), unlike, columns,
                  partition, PythonFooter(footer), group);
  nb::list fills;
  for (const RowGroupReading::Fill& fill : reading.fills)
    fills.append(nb::make_tuple(fill.column, fill.text, fill.range));
  return nb::make_tuple(reading.paths, fills);
}

}  // namespace

void BindParquet(nb::module_& module) {
  module.def("list_table", &ListPlainTable, ReleaseGil());
  module.def("is_no_table_data", &IsNoTableData);
  module.def("check_one_split", &CheckOneSplit);
  module.def("folder_holds", &FolderHolds, ReleaseGil());
  // Whether it begins as Parquet does, and what it is.
  module.def("sniff", [](const nb::bytes& head) {
    return std::pair(SniffFile(View(head)).kind == FileKind::kParquet,
                     WhatFileIs(View(head)));
  });
  module.def("table_schema", &PythonTableSchema);
  module.def("widest_field", &PythonWidestField);
  module.def("top_columns", [](const std::string& file, nb::handle stored,
                               const ColumnNames& columns) {
    return TopColumns(file, ToArrowNode(stored), columns);
  });
  module.def("row_group_bytes",
             [](nb::handle footer, const ColumnNames& columns) {
               return RowGroupBytes(PythonFooter(footer), columns);
             });
  module.def("rows_per_batch", [](int64_t rows, int64_t bytes, int leaves) {
    return RowsPerBatch({rows, bytes}, leaves);
  });
  module.def("download_ranges",
             [](const std::vector<std::pair<int64_t, int64_t>>& ranges,
                int64_t file_size, int64_t read_ahead) {
               nb::list found;
               for (const auto& [begin, end, ahead, whole] :
                    DownloadRanges(ranges, file_size, read_ahead)) {
                 found.append(nb::make_tuple(begin, end, ahead, whole));
               }
               return found;
             });
  module.def("plan_reading", &PythonPlanReading);
}

}  // namespace pipeline::python
