// Stands in for kernels/cuda in a build without it.

#include "kernels/backend.h"
#include "src/base/fail.h"

namespace pipeline {

int CudaDeviceCount() { return 0; }

std::shared_ptr<internal::Backend> internal::MakeCudaBackend(
    const Device& /*device*/) {
  Fail(Code::kFailedPrecondition,
       "There is no GPU to use. This infeed was built without CUDA: build it "
       "again with the CUDA toolkit's nvcc on the PATH.");
}

}  // namespace pipeline
