// Tensors to and from Python.

#ifndef PIPELINE_PYTHON_BINDINGS_TENSORS_H_
#define PIPELINE_PYTHON_BINDINGS_TENSORS_H_

#include <optional>

#include "pipeline/element.h"
#include "pipeline/tensor.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

// infeed.DeviceArray: a tensor on a GPU.
struct DeviceArray {
  Tensor tensor;
};

// Throws if NumPy lacks the type. Call it early, so that no element is taken
// and then lost in ToPython().
void RequireDType(DType dtype);

// Numbers become a writable array that shares the tensor's memory, or a
// DeviceArray. Strings become bytes, str or JSON values, in one level of lists
// per axis.
nb::object ToPython(const Tensor& tensor);
// A tuple of those, or None.
nb::object ToPython(const std::optional<Tuple>& tuple);
// For a record's field: a single number becomes a NumPy scalar, which unlike an
// array can be a key or be in a set.
nb::object ToFieldValue(const Tensor& tensor);

// A copy of what infeed._tensors.pack() made: (dtype, shape, elements), with
// the elements in a contiguous array or a flat list of bytes.
Tensor ToTensor(nb::handle packed);
Tuple ToTuple(const nb::list& packed);
// Like ToTensor(), but shares the array of numbers, which must not change.
Tensor ShareTensor(nb::handle packed);
// The address of an array's first element. Throws unless the array is laid out
// as the PyBUF_ flags ask.
void* ArrayData(nb::handle array, int buffer_flags);

// A plain NumPy array or scalar of NumPy's own number types, copied or shared.
// Nothing for other values, and for arrays not laid out as tensors are.
std::optional<Tensor> FromPlainArray(nb::handle value, bool copy);
// Likewise for an array in another order, or for another library's tensor.
std::optional<Tensor> FromArrayLike(nb::handle value, bool copy);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_TENSORS_H_
