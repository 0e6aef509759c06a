#include "kernels/grid_fill.h"

// Unmangled, since the library looks it up by name.
extern "C" __global__ void __launch_bounds__(
    pipeline::internal::kGridBlockThreads)
    InfeedFill(const char* __restrict__ in, char* __restrict__ out,
               const pipeline::internal::GridJob job) {
  pipeline::internal::RunGridThread(job, in, out, gridDim.x, blockIdx.x,
                                    static_cast<int>(threadIdx.x));
}
