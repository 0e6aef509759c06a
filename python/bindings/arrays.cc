#include "python/bindings/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <bit>
#include <cstring>
#include <utility>

#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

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

void ImportNumPy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object NewArray(const Tensor& tensor, nb::handle numpy_dtype,
                    nb::object base) {
  nb::object array = Own(PyArray_NewFromDescr(
      &PyArray_Type,
      reinterpret_cast<PyArray_Descr*>(numpy_dtype.inc_ref().ptr()),
      tensor.rank(), reinterpret_cast<const npy_intp*>(tensor.shape().data()),
      nullptr, const_cast<void*>(tensor.data()),
      tensor.data() != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                            base.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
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

}  // namespace pipeline::python
