// Tensors that are on a GPU, and the stages that a GPU can do.

#ifndef PIPELINE_PYTHON_BINDINGS_DEVICE_H_
#define PIPELINE_PYTHON_BINDINGS_DEVICE_H_

#include "pipeline/tensor.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

// infeed.DeviceArray.
struct DeviceArray {
  Tensor tensor;
};

// A "dltensor" capsule. `stream` is as in Tensor::UseOnStream(), or -1.
nb::object ToCapsule(const Tensor& tensor, intptr_t stream = 0);

void BindDevice(nb::module_& module);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_DEVICE_H_
