#include "pipeline/tables.h"

#include <nanobind/stl/optional.h>

#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"
#include "python/bindings/sources.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

template <typename Options>
Options TableOptions(const ReadArguments& arguments, const nb::dict& given) {
  const ReadOptions read = ToReadOptions(arguments);
  Options options{.features = ToFeatures(nb::cast<nb::dict>(given["features"])),
                  .compression = read.compression,
                  .source = read.source};
  Take(given, "columns", options.columns);
  Take(given, "encoding", options.encoding);
  Take(given, "max_json_depth", options.max_json_depth);
  return options;
}

void TakeMark(const nb::dict& given, const char* key,
              std::optional<char>& mark) {
  if (given.contains(key)) mark = nb::cast<std::string>(given[key]).at(0);
}

Dataset Csv(const Specs& files, const ReadArguments& arguments,
            const nb::dict& given, const Location& at) {
  auto options = TableOptions<ReadCsvOptions>(arguments, given);
  TakeMark(given, "separator", options.separator);
  TakeMark(given, "decimal", options.decimal);
  TakeMark(given, "thousands", options.thousands);
  Take(given, "header", options.header);
  Take(given, "names", options.names);
  Take(given, "skip_lines", options.skip_lines);
  Take(given, "skip_empty_rows", options.skip_empty_rows);
  Take(given, "quoting", options.quoting);
  Take(given, "trim", options.trim);
  Take(given, "missing", options.missing);
  const WithoutGil unlocked;
  return ReadCsv(files, options, at);
}

Dataset Jsonl(const Specs& files, const ReadArguments& arguments,
              const nb::dict& given, const Location& at) {
  const auto options = TableOptions<ReadJsonlOptions>(arguments, given);
  const WithoutGil unlocked;
  return ReadJsonl(files, options, at);
}

}  // namespace

void BindTables(nb::module_& module) {
  module.def("read_csv", &Csv);
  module.def("read_jsonl", &Jsonl);
}

}  // namespace pipeline::python
