// NumPy's C interface, for the conversions that are made once per record.

#ifndef PIPELINE_PYTHON_BINDINGS_ARRAYS_H_
#define PIPELINE_PYTHON_BINDINGS_ARRAYS_H_

#include <optional>

#include "pipeline/tensor.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

void ImportNumPy();

// A writable array over the tensor's memory, which `base` keeps alive.
nb::object NewArray(const Tensor& tensor, nb::handle numpy_dtype,
                    nb::object base);

// A plain NumPy array or scalar of NumPy's own number types, copied or shared.
// Nothing for other values, and for arrays not laid out as tensors are.
std::optional<Tensor> FromPlainArray(nb::handle value, bool copy);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_ARRAYS_H_
