// Normalised batches of images, on the CPU or a GPU, seen through Eigen.
//
// Usage: gpu [DEVICE]

#include <algorithm>
#include <cstdint>
#include <iostream>

#include "pipeline/eigen.h"
#include "pipeline/pipeline.h"

int main(int argc, char** argv) try {
  using namespace pipeline;  // NOLINT(google-build-using-namespace)
  const Device device = argc > 1 ? argv[1] : "cpu";
  Tensor pixels(DType::kUInt8, {8, 32, 32, 3});
  std::fill_n(pixels.flat<uint8_t>().begin(), pixels.size(), 255);
  void* stream = nullptr;  // Or your cudaStream_t.

  const Dataset batches =
      FromArrays({{"image", pixels}})
          .RandomFlip("image")
          .Normalize("image", {0.5}, {0.25}, {.layout = ImageLayout::kCHW})
          .Batch(4);
  for (Element& batch : Loader(batches, {.device = device})) {
    // For kernels on `stream`, which now waits until the batch has arrived.
    auto images = AsEigenTensor<float, 4>(batch["image"], stream);
    Tensor copy = batch["image"].ToHost();
    std::cout << images.dimension(0) << " images, with a mean of "
              << AsEigenMatrix<float>(copy).mean() << "\n";
  }
  return 0;
} catch (const pipeline::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
