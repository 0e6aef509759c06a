#include "python/bindings/tensors.h"

#include <nanobind/stl/vector.h>

// NumPy's C interface, for the conversions that are made once per record.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "pipeline/error.h"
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

// A writable array over the tensor's memory, which its base keeps alive.
nb::object ToArray(const Tensor& tensor) {
  nb::object base =
      nb::cast(Memory{tensor.owner(), tensor.data(), tensor.byte_size()});
  nb::object array = Own(PyArray_NewFromDescr(
      &PyArray_Type,
      reinterpret_cast<PyArray_Descr*>(
          NumPyDType(tensor.dtype()).inc_ref().ptr()),
      tensor.rank(), reinterpret_cast<const npy_intp*>(tensor.shape().data()),
      nullptr, const_cast<void*>(tensor.data()),
      tensor.data() != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                            base.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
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

static_assert(sizeof(npy_intp) == sizeof(int64_t));

std::optional<DType> NumberType(PyArrayObject* array) {
  const int type = PyArray_TYPE(array);
  if (type == NPY_BOOL) return DType::kBool;
  if (type == NPY_HALF) return DType::kFloat16;
  if (type == NPY_FLOAT) return DType::kFloat32;
  if (type == NPY_DOUBLE) return DType::kFloat64;
  if (!PyTypeNum_ISINTEGER(type)) return std::nullopt;
  const DType first = PyTypeNum_ISSIGNED(type) ? DType::kInt8 : DType::kUInt8;
  return static_cast<DType>(
      static_cast<int>(first) +
      std::countr_zero(static_cast<size_t>(PyArray_ITEMSIZE(array))));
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

nb::object ToFieldValue(const Tensor& tensor) {
  if (tensor.rank() > 0 || IsString(tensor.dtype()) ||
      tensor.device().is_cuda())
    return ToPython(tensor);
  alignas(int64_t) std::array<char, sizeof(int64_t)> number{};
  std::memcpy(number.data(), tensor.data(), tensor.byte_size());
  return Own(PyArray_Scalar(
      number.data(),
      reinterpret_cast<PyArray_Descr*>(NumPyDType(tensor.dtype()).ptr()),
      nullptr));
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

void* ArrayData(nb::handle array, int buffer_flags) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, buffer_flags) != 0) {
    throw nb::python_error();
  }
  void* data = view.buf;
  PyBuffer_Release(&view);
  return data;
}

Tensor ShareTensor(nb::handle packed) {
  const DType dtype = ParseDType(nb::cast<std::string>(packed[0]));
  if (IsString(dtype)) return ToTensor(packed);
  const nb::object array = packed[2];
  return {dtype, nb::cast<Shape>(packed[1]), ArrayData(array, PyBUF_SIMPLE),
          KeepAlive(array)};
}

Tuple ToTuple(const nb::list& packed) {
  Tuple tuple;
  for (const nb::handle part : packed) tuple.push_back(ToTensor(part));
  return tuple;
}

void BindTensors(nb::module_& module) {
  if (_import_array() < 0) throw nb::python_error();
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

std::optional<Tensor> FromPlainArray(nb::handle value, bool copy) {
  nb::object made;
  if (!PyArray_CheckExact(value.ptr())) {
    if (!PyArray_IsScalar(value.ptr(), Generic)) return std::nullopt;
    made = Own(PyArray_FromScalar(value.ptr(), nullptr));
    value = made;
  }
  auto* array = reinterpret_cast<PyArrayObject*>(value.ptr());
  const std::optional<DType> dtype = NumberType(array);
  if (!dtype || !PyArray_ISCARRAY_RO(array)) return std::nullopt;
  const npy_intp* sizes = PyArray_DIMS(array);
  Shape shape(sizes, sizes + PyArray_NDIM(array));
  if (!copy) {
    return Tensor(*dtype, std::move(shape), PyArray_DATA(array),
                  KeepAlive(value));
  }
  Tensor tensor(*dtype, std::move(shape));
  if (tensor.size() > 0) {
    std::memcpy(tensor.data(), PyArray_DATA(array), tensor.byte_size());
  }
  return tensor;
}

std::optional<Tensor> FromArrayLike(nb::handle value, bool copy) {
  static const nb::handle kMethod = PyUnicode_InternFromString("__array__");
  // A subclass of NumPy's may have a mask.
  if (PyArray_Check(value.ptr()) ? !PyArray_CheckExact(value.ptr())
                                 : !nb::hasattr(value.type(), kMethod))
    return std::nullopt;
  PyObject* array = nullptr;
  GuardedFromExit([&] {
    // NumPy itself would try three other protocols first.
    PyObject* given =
        PyObject_CallMethodObjArgs(value.ptr(), kMethod.ptr(), nullptr);
    if (given == nullptr) return;
    array = PyArray_FROM_OF(given, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_ENSUREARRAY);
    Py_DECREF(given);
  });
  if (array != nullptr) return FromPlainArray(nb::steal(array), copy);
  PyErr_Clear();  // The caller's slower way words the error.
  return std::nullopt;
}

}  // namespace pipeline::python
