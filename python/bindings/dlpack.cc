// Tensors as the capsules that PyTorch and JAX take.

#include "pipeline/dlpack.h"

#include "python/bindings/bindings.h"

namespace pipeline::python {
namespace {

constexpr const char* kUnused = "dltensor";

// A consumer renames the capsule when it takes the tensor over.
void FreeIfUnused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnused) == 0) return;
  DLPackDeleter()(
      static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnused)));
}

nb::object ToCapsule(const Tensor& tensor) {
  DLPackPtr exported = ToDLPack(tensor);
  nb::object capsule =
      Own(PyCapsule_New(exported.get(), kUnused, FreeIfUnused));
  std::ignore = exported.release();
  return capsule;
}

}  // namespace

void BindDLPack(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("capsule", &ToCapsule)
      .def("dtype", [](const Tensor& self) {
        return std::string(DTypeName(self.dtype()));
      });
}

}  // namespace pipeline::python
