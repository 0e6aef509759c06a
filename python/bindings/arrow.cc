// The sources whose record batches come from pyarrow.

#include "pipeline/arrow.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "pipeline/internal/arrow_table.h"
#include "python/bindings/call.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

// `open(file, group)` gives a function that exports a batch to two addresses.
OpenRowGroup ToOpenRowGroup(nb::handle open) {
  return [open = KeepAlive(open)](int64_t file, int64_t group) -> ArrowBatches {
    return [next = InPython([&] {
              // Decoders that were left in mid-group hold pages and a file.
              ReleaseDropped();
              return KeepAlive(Call(open.get(), nb::make_tuple(file, group)));
            })](ArrowSchema* schema, ArrowArray* batch) {
      return InPython([&] {
        return Call(next.get(),
                    nb::make_tuple(reinterpret_cast<uintptr_t>(schema),
                                   reinterpret_cast<uintptr_t>(batch)))
            .is(Py_True);
      });
    };
  };
}

// `describe.function()` lists the files, so that unpickling lists them again.
Dataset ReadParquet(CallReader& call) {
  const WithGil locked;
  const nb::object describe = HeldArgument(call, "describe");
  using Counts = std::vector<int64_t>;
  using Listing = std::vector<
      std::tuple<std::string, int64_t, Counts, Counts, std::string>>;
  const nb::object described = Call(describe.attr("function"), nb::tuple());
  std::vector<ArrowFile> files;
  for (auto& [name, size, rows, bytes, version] :
       nb::cast<Listing>(described[0])) {
    files.push_back({std::move(name), size, std::move(rows), std::move(bytes),
                     std::move(version)});
  }
  const nb::object capsule = described[1];
  const void* schema = PyCapsule_GetPointer(capsule.ptr(), "arrow_schema");
  if (schema == nullptr) throw nb::python_error();
  ReadArrowOptions options;
  call.Read("columns", options.columns);
  call.Read("defaults", options.defaults);
  call.Read("shapes", options.shapes);
  const OpenRowGroup open = ToOpenRowGroup(described[2]);
  const WithoutGil unlocked;  // It samples the files.
  return ReadArrow(std::move(files), *static_cast<const ArrowSchema*>(schema),
                   open, options, call.at());
}

const Factory kReadParquet("read_parquet", ReadParquet);

template <typename Struct>
const Struct* InCapsule(nb::handle capsule, const char* name) {
  const void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw nb::python_error();
  return static_cast<const Struct*>(pointer);
}

// `table.export()` gives an ExportedTable. Its capsules keep their batches, so
// that only Python frees them: some need the GIL for that.
Dataset ReadExportedTable(CallReader& call) {
  const WithGil locked;
  const nb::object exported =
      Call(HeldArgument(call, "table").attr("export"), nb::tuple());
  internal::ArrowTable table;
  table.owner = KeepAlive(exported);
  for (const nb::handle file : nb::cast<nb::list>(exported.attr("files"))) {
    table.files.push_back({nb::cast<std::string>(file.attr("name")),
                           nb::cast<int64_t>(file.attr("size")),
                           nb::cast<std::string>(file.attr("mapped_path"))});
    for (const nb::handle batch : nb::cast<nb::list>(file.attr("batches"))) {
      table.files.back().batches.push_back(
          InCapsule<ArrowArray>(batch, "arrow_array"));
    }
  }
  if (const nb::object rows = exported.attr("selection"); !rows.is_none()) {
    table.selection.emplace(
        static_cast<const int64_t*>(ArrayData(rows, PyBUF_C_CONTIGUOUS)),
        nb::len(rows));
  }
  ReadArrowOptions options;
  call.Read("as_json", table.as_json);
  call.Read("columns", options.columns);
  call.Read("defaults", options.defaults);
  call.Read("shapes", options.shapes);
  const auto* schema =
      InCapsule<ArrowSchema>(exported.attr("schema"), "arrow_schema");
  const WithoutGil unlocked;  // It samples the rows.
  return internal::ReadArrowTable(std::move(table), *schema, options,
                                  call.at());
}

const Factory kReadArrow("read_arrow", ReadExportedTable);
const Factory kFromDatasets("from_datasets", ReadExportedTable);

}  // namespace
}  // namespace pipeline::python
