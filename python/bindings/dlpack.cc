// Tensors, on the CPU or a GPU, that PyTorch and JAX take through DLPack.

#include "pipeline/dlpack.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"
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

// `stream` is as in Tensor::UseOnStream(), or -1.
nb::object ToCapsule(const Tensor& tensor, intptr_t stream = 0) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): DLPack passes streams so.
  void* handle = reinterpret_cast<void*>(stream);
  DLPackPtr exported =
      ToDLPack(tensor, stream == -1 ? std::nullopt : std::optional(handle));
  nb::object capsule =
      Own(PyCapsule_New(exported.get(), kUnused, FreeIfUnused));
  std::ignore = exported.release();
  return capsule;
}

using DevicePair = std::pair<int, int>;

DevicePair DeviceOf(const DeviceArray& self) {
  return {kDLCUDA, self.tensor.device().index()};
}

Tensor CopyToHost(const DeviceArray& self) {
  const WithoutGil unlocked;
  return self.tensor.ToHost();
}

// The array API's protocol. Any consumer takes an unversioned capsule.
nb::object Export(const DeviceArray& self, std::optional<intptr_t> stream,
                  nb::handle /*max_version*/, std::optional<DevicePair> device,
                  std::optional<bool> copy) {
  if (device == DevicePair(kDLCPU, 0) && copy != false) {
    return ToCapsule(CopyToHost(self));
  }
  if (copy == true || (device && *device != DeviceOf(self))) {
    throw nb::buffer_error(
        "A DeviceArray can be shared on its own GPU, or copied to the CPU.");
  }
  if (stream && *stream < -1) {
    throw nb::value_error("stream must be a CUDA stream's handle, or -1.");
  }
  return ToCapsule(self.tensor, stream.value_or(0));
}

}  // namespace

void BindDLPack(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("capsule", [](const Tensor& self) { return ToCapsule(self); })
      .def("numpy", [](const Tensor& self) { return ToPython(self); })
      .def("dtype", [](const Tensor& self) {
        return std::string(DTypeName(self.dtype()));
      });

  using Self = const DeviceArray&;
  nb::class_<DeviceArray>(
      module, "DeviceArray",
      "An array on a GPU. Any framework's from_dlpack() takes it with no copy.")
      .def_prop_ro(
          "shape",
          [](Self self) { return nb::tuple(nb::cast(self.tensor.shape())); })
      .def_prop_ro(
          "dtype",
          [](Self self) { return std::string(DTypeName(self.tensor.dtype())); })
      .def_prop_ro("device",
                   [](Self self) { return self.tensor.device().name(); })
      .def(
          "numpy", [](Self self) { return ToPython(CopyToHost(self)); },
          "Waits for the values to arrive, and copies them to the host.")
      .def("__dlpack__", &Export, nb::kw_only(), nb::arg("stream") = nb::none(),
           nb::arg("max_version") = nb::none(),
           nb::arg("dl_device") = nb::none(), nb::arg("copy") = nb::none())
      .def("__dlpack_device__", &DeviceOf)
      .def("__array__",
           [](Self /*self*/, const nb::args&, const nb::kwargs&) {
             throw nb::type_error(
                 "A DeviceArray is on a GPU. Its numpy() makes a copy.");
           })
      .def("__repr__", [](Self self) {
        return "<DeviceArray " + std::string(DTypeName(self.tensor.dtype())) +
               ShapeString(self.tensor.shape()) + " on " +
               self.tensor.device().name() + ">";
      });
  module.def("cuda_device_count", &CudaDeviceCount, ReleaseGil(),
             "How many GPUs CUDA offers: 0 without a driver, or in a build "
             "without CUDA.");
  module.def("cuda_index", [](const std::string& name) {
    const Device device(name);
    return device.is_cuda() ? std::optional(device.index()) : std::nullopt;
  });
}

}  // namespace pipeline::python
