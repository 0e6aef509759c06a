#include "python/bindings/tensors.h"

#include <nanobind/stl/vector.h>

#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "pipeline/error.h"
#include "python/bindings/arrays.h"
#include "python/bindings/device.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

// An array's `base`: it lends the memory, and keeps it alive.
struct Memory {
  std::shared_ptr<const void> owner;
  const void* data;
  size_t size;
};

int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  const Memory& memory = *nb::inst_ptr<Memory>(self);
  return PyBuffer_FillInfo(view, self, const_cast<void*>(memory.data),
                           static_cast<Py_ssize_t>(memory.size), 0, flags);
}

// Never freed, so that they outlive every user.
struct NumPy {
  nb::handle find_dtype;
  nb::handle parse_json;
  std::array<nb::handle, static_cast<size_t>(DType::kString)> dtypes;
};

NumPy& Cache() {
  static NumPy numpy;
  return numpy;
}

nb::handle NumPyDType(DType dtype) {
  nb::handle& known = Cache().dtypes.at(static_cast<size_t>(dtype));
  if (!known.is_valid()) {
    known =
        Call(Cache().find_dtype, nb::make_tuple(std::string(DTypeName(dtype))))
            .release();
  }
  return known;
}

template <typename Items, typename Convert>
nb::tuple MapToTuple(const Items& items, const Convert& convert) {
  const nb::object tuple = Own(PyTuple_New(std::ssize(items)));
  Py_ssize_t i = 0;
  for (const auto& item : items) {
    NB_TUPLE_SET_ITEM(tuple.ptr(), i++, convert(item).release().ptr());
  }
  return nb::borrow<nb::tuple>(tuple);
}

nb::object ToArray(const Tensor& tensor) {
  return NewArray(
      tensor, NumPyDType(tensor.dtype()),
      nb::cast(Memory{tensor.owner(), tensor.data(), tensor.byte_size()}));
}

// Takes the strings of one sub-tensor from `next`.
nb::object ToStrings(DType dtype, std::span<const int64_t> shape,
                     const std::string_view*& next) {
  if (shape.empty()) {
    const std::string_view text = *next++;
    if (dtype == DType::kText) return Own(NewStr(text));
    return ToBytes(text);
  }
  nb::object list = Own(PyList_New(shape[0]));
  for (int64_t i = 0; i < shape[0]; ++i) {
    NB_LIST_SET_ITEM(list.ptr(), i,
                     ToStrings(dtype, shape.subspan(1), next).release().ptr());
  }
  return list;
}

// As one text, so that a batch takes one call of the parser.
void JoinJson(std::span<const int64_t> shape, const std::string_view*& next,
              std::string& joined) {
  if (shape.empty()) {
    joined += next->empty() ? "null" : *next;
    ++next;
    return;
  }
  joined += '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) joined += ',';
    JoinJson(shape.subspan(1), next, joined);
  }
  joined += ']';
}

void CopyNumbers(nb::handle array, Tensor& tensor) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_SIMPLE) != 0) {
    throw nb::python_error();
  }
  const bool fits = static_cast<size_t>(view.len) == tensor.byte_size();
  if (fits && view.len > 0) std::memcpy(tensor.data(), view.buf, view.len);
  PyBuffer_Release(&view);
  if (!fits) throw Error(Code::kInternal, "An array does not fill its shape.");
}

}  // namespace

void RequireDType(DType dtype) {
  if (!IsString(dtype)) NumPyDType(dtype);
}

nb::object ToPython(const Tensor& tensor) {
  if (tensor.device().is_cuda()) return nb::cast(DeviceArray{tensor});
  if (!IsString(tensor.dtype())) return ToArray(tensor);
  const std::string_view* next = tensor.flat<std::string_view>().data();
  if (tensor.dtype() != DType::kJson)
    return ToStrings(tensor.dtype(), tensor.shape(), next);
  std::string joined;
  JoinJson(tensor.shape(), next, joined);
  return Call(Cache().parse_json, nb::make_tuple(Own(NewStr(joined))));
}

nb::object ToPython(const std::optional<Tuple>& tuple) {
  if (!tuple) return nb::none();
  return MapToTuple(*tuple, [](const Tensor& part) { return ToPython(part); });
}

Tensor ToTensor(nb::handle packed) {
  const auto parts = nb::cast<nb::tuple>(packed);
  const DType dtype = ParseDType(nb::cast<std::string>(parts[0]));
  auto shape = nb::cast<Shape>(parts[1]);
  if (IsString(dtype)) {
    std::vector<std::string_view> views;
    for (const nb::handle item : nb::cast<nb::list>(parts[2])) {
      views.push_back(View(nb::cast<nb::bytes>(item)));
    }
    return Tensor::OfStrings(views, std::move(shape), dtype);
  }
  Tensor tensor(dtype, std::move(shape));
  CopyNumbers(parts[2], tensor);
  return tensor;
}

Tensor ShareTensor(nb::handle packed) {
  const DType dtype = ParseDType(nb::cast<std::string>(packed[0]));
  if (IsString(dtype)) return ToTensor(packed);
  const nb::object array = packed[2];
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_SIMPLE) != 0) {
    throw nb::python_error();
  }
  void* data = view.buf;
  PyBuffer_Release(&view);
  return {dtype, nb::cast<Shape>(packed[1]), data, KeepAlive(array)};
}

Tuple ToTuple(const nb::list& packed) {
  Tuple tuple;
  for (const nb::handle part : packed) tuple.push_back(ToTensor(part));
  return tuple;
}

void BindTensors(nb::module_& module) {
  ImportNumPy();
  Cache().find_dtype =
      nb::getattr(nb::module_::import_("infeed._tensors"), "numpy_dtype")
          .release();

  Cache().parse_json =
      nb::getattr(nb::module_::import_("json"), "loads").release();

  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)}, {0, nullptr}}};
  const nb::class_<Memory> memory(module, "Memory",
                                  nb::type_slots(kSlots.data()));
  module.def("canonical_dtype", [](const std::string& name) {
    return std::string(DTypeName(ParseDType(name)));
  });
}

}  // namespace pipeline::python
