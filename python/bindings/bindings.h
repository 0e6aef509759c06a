// What all parts of infeed._core share. The package checks and normalises
// arguments, so the extension takes only plain data, by position.

#ifndef PIPELINE_PYTHON_BINDINGS_BINDINGS_H_
#define PIPELINE_PYTHON_BINDINGS_BINDINGS_H_

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "pipeline/location.h"

namespace pipeline::python {

namespace nb = nanobind;

void BindAsyncCall(nb::module_& module);
void BindBenchmark(nb::module_& module);
void BindCall(nb::module_& module);
void BindCommand(nb::module_& module);
void BindDataset(nb::module_& module);
void BindDLPack(nb::module_& module);
void BindErrors();
void BindExample(nb::module_& module);
void BindFiles(nb::module_& module);
void BindFileSystem(nb::module_& module);
void BindGraph(nb::module_& module);
void BindLoader(nb::module_& module);
void BindParquet(nb::module_& module);
void BindQueue(nb::module_& module);
void BindReader(nb::module_& module);
void BindRunner(nb::module_& module);
void BindTensors(nb::module_& module);
void BindTokenizer(nb::module_& module);
void BindWorkers(nb::module_& module);

// A new reference, or null. Bytes that are not UTF-8 become lone surrogates, as
// they do in os.listdir().
inline PyObject* NewStr(std::string_view text) {
  return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()),
                              "surrogateescape");
}

// Takes over the new reference that a C function returned, or throws its error.
inline nb::object Own(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

inline std::string_view View(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

inline nb::bytes ToBytes(std::string_view bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

// Leaves the library's default if the key is absent.
template <typename T>
void Take(const nb::dict& options, const char* key, T& option) {
  if (options.contains(key)) option = nb::cast<T>(options[key]);
}

}  // namespace pipeline::python

namespace nanobind::detail {

// In place of <nanobind/stl/string.h>, which refuses all but UTF-8.
template <>
struct type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/,
                   cleanup_list* /*cleanup*/) noexcept {
    const object encoded = PyBytes_Check(source.ptr())
                               ? borrow(source)
                               : steal(PyUnicode_AsEncodedString(
                                     source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value = pipeline::python::View(borrow<bytes>(encoded));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return pipeline::python::NewStr(text);
  }
};

// False unless `source` is a tuple with a value for each of `parts`.
bool UnpackTuple(handle source, auto&... parts) noexcept {
  PyObject* items = source.ptr();
  Py_ssize_t next = 0;
  return PyTuple_Check(items) && PyTuple_Size(items) == sizeof...(parts) &&
         (try_cast(handle(PyTuple_GetItem(items, next++)), parts) && ...);
}

// As (file, line, function).
template <>
struct type_caster<pipeline::Location> {
  NB_TYPE_CASTER(pipeline::Location, const_name("tuple[str, int, str]"))

  bool from_python(handle source, uint32_t /*flags*/,
                   cleanup_list* /*cleanup*/) noexcept {
    return UnpackTuple(source, value.file, value.line, value.function);
  }

  static handle from_cpp(const pipeline::Location& at, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return Py_BuildValue("(NiN)", pipeline::python::NewStr(at.file), at.line,
                         pipeline::python::NewStr(at.function));
  }
};

}  // namespace nanobind::detail

#endif  // PIPELINE_PYTHON_BINDINGS_BINDINGS_H_
