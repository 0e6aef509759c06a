// The stages that decode images, audio and arrays, and resize and crop images.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "pipeline/dataset.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

void BindMedia(nb::module_& /*module*/) {
  using Sides = std::pair<int64_t, int64_t>;
  using Bounds = std::pair<double, double>;
  using Names = std::vector<std::string>;
  using Number = std::optional<int64_t>;
  const auto maybe = nb::arg().none();
  nb::borrow<nb::class_<Dataset>>(nb::type<Dataset>())
      .def("decode_image",
           [](const Dataset& self, const std::string& field, bool exif,
              int64_t max_pixels, int mode, const Location& at) {
             return self.DecodeImage(
                 field, {exif, max_pixels, static_cast<ImageMode>(mode)}, at);
           })
      .def(
          "decode_audio",
          [](const Dataset& self, const std::string& field, Number rate,
             Number channels, int64_t max_samples, const Location& at) {
            return self.DecodeAudio(field, {rate, channels, max_samples}, at);
          },
          nb::arg(), maybe, maybe, nb::arg(), nb::arg())
      .def(
          "decode_npy",
          [](const Dataset& self, const std::string& field,
             const std::optional<std::string>& dtype,
             const std::optional<Shape>& shape, const Location& at) {
            DecodeNpyOptions options = {.shape = shape};
            if (dtype) options.dtype = ParseDType(*dtype);
            return self.DecodeNpy(field, options, at);
          },
          nb::arg(), maybe, maybe, nb::arg())
      .def(
          "resize",
          [](const Dataset& self, const std::string& field,
             std::optional<Sides> size, Number shorter, Number max_longer,
             const std::string& boxes, const Names& masks, int64_t max_pixels,
             const Location& at) {
            ResizeOptions options = {{},    shorter,    max_longer,
                                     boxes, max_pixels, masks};
            if (size) options.size = {size->first, size->second};
            return self.Resize(field, options, at);
          },
          nb::arg(), maybe, maybe, maybe, nb::arg(), nb::arg(), nb::arg(),
          nb::arg())
      .def(
          "center_crop",
          [](const Dataset& self, const std::string& field, Sides size,
             const std::string& boxes, const Names& masks, const Location& at) {
            return self.CenterCrop(field, {size.first, size.second},
                                   {boxes, masks}, at);
          })
      .def("random_resized_crop", [](const Dataset& self,
                                     const std::string& field, Sides size,
                                     Bounds scale, Bounds ratio, uint64_t seed,
                                     const std::string& boxes,
                                     const Names& masks, const Location& at) {
        return self.RandomResizedCrop(field, {size.first, size.second},
                                      {scale, ratio, seed, boxes, masks}, at);
      });
}

}  // namespace pipeline::python
