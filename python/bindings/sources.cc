#include "python/bindings/sources.h"

#include <nanobind/stl/map.h>

#include "pipeline/dataset.h"
#include "pipeline/tar.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

Dataset FixedLength(const Specs& files, const ReadArguments& arguments,
                    int64_t record_bytes, int64_t header_bytes,
                    int64_t footer_bytes, bool drop, const Location& at) {
  const ReadOptions read = ToReadOptions(arguments);
  return ReadFixedLength(
      files, record_bytes,
      {drop ? Remainder::kDrop : Remainder::kError, header_bytes, footer_bytes,
       read.compression, read.source},
      at);
}

Dataset WholeFiles(const Specs& files, const ReadArguments& arguments,
                   const std::string& label,
                   const std::vector<std::string>& classes,
                   const Location& at) {
  const ReadOptions read = ToReadOptions(arguments);
  return ReadFiles(files, {label, classes, read.compression, read.source}, at);
}

Dataset Tar(const Specs& files, const ReadArguments& arguments,
            const std::vector<std::string>& fields,
            const std::map<std::string, std::string>& defaults,
            const std::map<std::string, std::string>& dtypes,
            const Location& at) {
  const ReadOptions read = ToReadOptions(arguments);
  ReadTarOptions options = {
      fields, defaults, {}, read.compression, read.source};
  for (const auto& [name, dtype] : dtypes)
    options.dtypes[name] = ParseDType(dtype);
  return ReadTar(files, options, at);
}

Dataset TFRecords(const Specs& files, const ReadArguments& arguments,
                  const Location& at) {
  return ReadTFRecord(files, ToReadOptions(arguments), at);
}

Dataset TextLines(const Specs& files, const ReadArguments& arguments,
                  const std::string& encoding, const Location& at) {
  const ReadOptions read = ToReadOptions(arguments);
  return ReadLines(files, {read.compression, read.source, encoding}, at);
}

}  // namespace

void BindSources(nb::module_& module) {
  module.def("read_tfrecord", &TFRecords, ReleaseGil());
  module.def("read_files", &WholeFiles, ReleaseGil());
  module.def(
      "find_classes", [](const Specs& files) { return FindClasses(files); },
      ReleaseGil());
  module.def("read_tar", &Tar, ReleaseGil());
  module.def("read_lines", &TextLines, ReleaseGil());
  module.def("read_fixed_length", &FixedLength, ReleaseGil());
}

}  // namespace pipeline::python
