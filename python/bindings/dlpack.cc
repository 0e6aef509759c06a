// Tensors as the capsules that PyTorch and JAX take.

#include "pipeline/dlpack.h"

#include "python/bindings/bindings.h"
#include "python/bindings/device.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

constexpr const char* kUnused = "dltensor";

// A consumer renames the capsule when it takes the tensor over.
void FreeIfUnused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnused) == 0) return;
  DLPackDeleter()(
      static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnused)));
}

}  // namespace

nb::object ToCapsule(const Tensor& tensor, intptr_t stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): DLPack passes streams so.
  void* handle = reinterpret_cast<void*>(stream);
  DLPackPtr exported =
      ToDLPack(tensor, stream == -1 ? std::nullopt : std::optional(handle));
  nb::object capsule =
      Own(PyCapsule_New(exported.get(), kUnused, FreeIfUnused));
  std::ignore = exported.release();
  return capsule;
}

void BindDLPack(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("capsule", [](const Tensor& self) { return ToCapsule(self); })
      .def("numpy", [](const Tensor& self) { return ToPython(self); })
      .def("dtype", [](const Tensor& self) {
        return std::string(DTypeName(self.dtype()));
      });
}

}  // namespace pipeline::python
