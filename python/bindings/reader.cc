#include "pipeline/reader.h"

#include "python/bindings/bindings.h"
#include "python/bindings/tensors.h"
#include "python/bindings/wait.h"

namespace pipeline::python {
namespace {

template <typename Attrs = ReaderAttrs>
Attrs ToReaderAttrs(const nb::dict& given) {
  Attrs attrs;
  Take(given, "container", attrs.container);
  Take(given, "shared_name", attrs.shared_name);
  Take(given, "name", attrs.name);
  return attrs;
}

Compression ToCompression(nb::handle name) {
  return ParseCompression(nb::cast<std::string>(name));
}

Reader MakeReader(const std::string& kind, const nb::dict& given,
                  const Location& at) {
  if (kind == "IdentityReader") return IdentityReader(ToReaderAttrs(given), at);
  if (kind == "WholeFileReader")
    return WholeFileReader(ToReaderAttrs(given), at);
  if (kind == "TextLineReader") {
    auto attrs = ToReaderAttrs<TextLineReaderAttrs>(given);
    Take(given, "skip_header_lines", attrs.skip_header_lines);
    return TextLineReader(attrs, at);
  }
  if (kind == "TFRecordReader") {
    auto attrs = ToReaderAttrs<TFRecordReaderAttrs>(given);
    attrs.compression_type = ToCompression(given["compression_type"]);
    return TFRecordReader(attrs, at);
  }
  auto attrs = ToReaderAttrs<FixedLengthRecordReaderAttrs>(given);
  Take(given, "header_bytes", attrs.header_bytes);
  Take(given, "footer_bytes", attrs.footer_bytes);
  Take(given, "hop_bytes", attrs.hop_bytes);
  attrs.encoding = ToCompression(given["encoding"]);
  return FixedLengthRecordReader(nb::cast<int64_t>(given["record_bytes"]),
                                 attrs, at);
}

nb::object ToPair(const std::optional<KeyValue>& read) {
  if (!read) return nb::none();
  return nb::make_tuple(ToPython(read->key), ToPython(read->value));
}

}  // namespace

// Any method may wait for another thread's read.
void BindReader(nb::module_& module) {
  nb::class_<Reader>(module, "Reader")
      .def("read",
           [](Reader& self, const Queue& queue, const nb::tuple& limits) {
             return ToPair(RunBlocking(limits, [&](const Wait& wait) {
               return self.Read(queue, wait);
             }));
           })
      .def("read_up_to",
           [](Reader& self, const Queue& queue, int64_t n,
              const nb::tuple& limits) {
             return ToPair(RunBlocking(limits, [&](const Wait& wait) {
               return self.ReadUpTo(queue, n, wait);
             }));
           })
      .def("num_records_produced", &Reader::NumRecordsProduced, ReleaseGil())
      .def("num_work_units_completed", &Reader::NumWorkUnitsCompleted,
           ReleaseGil())
      .def("reset", &Reader::Reset, ReleaseGil())
      .def("serialize_state",
           [](const Reader& self) {
             return ToBytes(Unlocked([&] { return self.SerializeState(); }));
           })
      .def(
          "restore_state",
          [](Reader& self, const std::string& state) {
            self.RestoreState(state);
          },
          ReleaseGil())
      .def("name", &Reader::name)
      .def("creation", [](const Reader& self) {
        return ToBytes(self.creation().Serialize());
      });
  module.def("make_reader", &MakeReader);
}

}  // namespace pipeline::python
