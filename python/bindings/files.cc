#include "pipeline/files.h"

#include <nanobind/stl/vector.h>

#include <vector>

#include "pipeline/filespec.h"
#include "pipeline/tfrecord.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

void BindWriter(nb::module_& module) {
  nb::class_<RecordWriter>(module, "RecordWriter")
      .def(
          "__init__",
          [](RecordWriter* self, const std::string& path,
             const std::string& compression) {
            new (self) RecordWriter(path, ParseCompression(compression));
          },
          ReleaseGil())
      .def("write",
           [](RecordWriter& self, const nb::bytes& record) {
             const std::string_view view = View(record);
             const WithoutGil unlocked;
             self.Write(view);
           })
      .def("close", &RecordWriter::Close, ReleaseGil());
}

}  // namespace

void BindFiles(nb::module_& module) {
  module.def("sharded_filename",
             [](const std::string& basename, int32_t shard, int32_t shards) {
               return ShardedFilename(basename, shard, shards);
             });
  module.def("sharded_filespec",
             [](const std::string& basename, int32_t shards) {
               return ShardedFilespec(basename, shards);
             });
  module.def(
      "matching_files",
      [](const std::vector<std::string>& specs) {
        return MatchingFiles(specs);
      },
      ReleaseGil());
  module.def("redact_url",
             [](const std::string& name) { return RedactUrl(name); });
  module.def("read_file", [](const std::string& path) {
    return ToBytes(Unlocked([&] { return ReadFile(path); }));
  });
  module.def("write_file", [](const std::string& path, const nb::bytes& bytes) {
    const std::string_view view = View(bytes);
    const WithoutGil unlocked;
    WriteFile(path, view);
  });
  module.def(
      "detect_compression",
      [](const std::string& path) {
        return std::string(CompressionName(DetectCompression(path)));
      },
      ReleaseGil());
  BindWriter(module);
}

}  // namespace pipeline::python
