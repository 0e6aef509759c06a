#include "kernels/cuda/driver.h"

#include <dlfcn.h>

#include <array>
#include <map>
#include <mutex>
#include <string>

#include "src/base/fail.h"
#include "src/base/system/process.h"

// fill.cu, compiled for each kind of GPU.
extern "C" unsigned long long infeed_fill_image[];  // NOLINT: as bin2c has it.

namespace pipeline {
namespace internal {
namespace {

std::string CudaStatusName(const CudaApi& api, CUresult status) {
  const char* name = nullptr;
  if (api.cuGetErrorName(status, &name) == CUDA_SUCCESS) return name;
  return fmt::format("status {}", static_cast<int>(status));
}

struct LoadedDriver {
  LoadedDriver() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      trouble = fmt::format("No NVIDIA driver was found ({}).", dlerror());
      return;
    }
    const auto find = [&]<typename Function>(const char* name, Function& to) {
      to = reinterpret_cast<Function>(dlsym(library, name));
      if (to != nullptr) return;
      trouble = fmt::format("The NVIDIA driver is too old: it lacks {}.", name);
    };
#define PIPELINE_TEXT(name) #name
#define PIPELINE_FIND(name) find(PIPELINE_TEXT(name), api.name);
    PIPELINE_CUDA_FUNCTIONS(PIPELINE_FIND)
#undef PIPELINE_FIND
#undef PIPELINE_TEXT
    if (!trouble.empty()) return;
    const CUresult status = api.cuInit(0);
    if (status == CUDA_SUCCESS) return;
    trouble = fmt::format(
        "The NVIDIA driver {} ({}).",
        status == CUDA_ERROR_NO_DEVICE ? "offers none" : "did not start",
        CudaStatusName(api, status));
    // What it says in the child of a process where a framework has used CUDA.
    if (status == CUDA_ERROR_NOT_INITIALIZED) {
      trouble +=
          " If this process was forked from one that had used CUDA, start it "
          "with 'spawn' instead.";
    }
  }

  const uint32_t generation = ForkGeneration();
  CudaApi api;
  std::string trouble;
};

int CountGpus() {
  int count = 0;
  PIPELINE_CUDA(cuDeviceGetCount, &count);
  return count;
}

// That of this thread's context, which cudaSetDevice() sets; or else the first.
int CurrentGpu() {
  CUdevice current = 0;
  const CUresult status = Cuda().cuCtxGetDevice(&current);
  if (status == CUDA_ERROR_INVALID_CONTEXT) return 0;
  CheckCuda(status, "cuCtxGetDevice");
  for (int index = CountGpus() - 1; index > 0; --index) {
    CUdevice device = 0;
    PIPELINE_CUDA(cuDeviceGet, &device, index);
    if (device == current) return index;
  }
  return 0;
}

}  // namespace

const CudaApi& Cuda() {
  static const LoadedDriver& driver = *new LoadedDriver();
  if (!driver.trouble.empty()) {
    Fail(Code::kFailedPrecondition, "There is no GPU to use. {}",
         driver.trouble);
  }
  if (driver.generation != ForkGeneration()) {
    Fail(Code::kFailedPrecondition,
         "CUDA was started before a fork(), and so cannot be used in this "
         "child. Start the process with 'spawn' instead.");
  }
  return driver.api;
}

void CheckCuda(CUresult status, const char* function) {
  if (status == CUDA_SUCCESS) return;
  Fail(status == CUDA_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted
                                          : Code::kInternal,
       "CUDA's {} failed with {}.", function, CudaStatusName(Cuda(), status));
}

// In the default mode, an allocation or a query here would spoil a CUDA graph
// that the trainer is capturing on another thread.
Gpu::Scope::Scope(const Gpu& gpu) : api_(&Cuda()) {
  PIPELINE_CUDA(cuCtxPushCurrent, gpu.context_);
  const CUresult status =
      api_->cuThreadExchangeStreamCaptureMode(&capture_mode_);
  if (status == CUDA_SUCCESS) return;
  CUcontext popped = nullptr;
  PIPELINE_CUDA(cuCtxPopCurrent, &popped);
  CheckCuda(status, "cuThreadExchangeStreamCaptureMode");
}

// These fail only if the context is broken, which the next call reports.
Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  api_->cuThreadExchangeStreamCaptureMode(&capture_mode_);
  api_->cuCtxPopCurrent(&popped);
}

const Gpu& Gpu::Get(const Device& device) {
  const int count = CountGpus();  // First, since it refuses a forked child.
  const int index = device.index() < 0 ? CurrentGpu() : device.index();
  if (index >= count) {
    Fail(Code::kFailedPrecondition,
         "There is no GPU cuda:{}. The number of GPUs that CUDA offers is {}.",
         index, count);
  }
  static std::mutex& mutex = *new std::mutex();
  static auto& gpus = *new std::map<int, const Gpu*>();
  const std::lock_guard lock(mutex);
  const Gpu*& gpu = gpus[index];
  try {
    if (gpu == nullptr) gpu = new Gpu(index);
  } catch (const Error& error) {
    if (error.code() != Code::kInternal)
      Fail(error.code(), "Cannot use cuda:{}. {}", index, error.message());
    Fail(Code::kFailedPrecondition,
         "Cannot use cuda:{}. {} This build needs compute capability 7.5 or "
         "more, and a driver for CUDA {}.",
         index, error.message(), CUDA_VERSION / 1000);
  }
  return *gpu;
}

Gpu::Gpu(int index) : index_(index) {
  CUdevice device = 0;
  PIPELINE_CUDA(cuDeviceGet, &device, index);
  PIPELINE_CUDA(cuDevicePrimaryCtxRetain, &context_, device);
  const Scope scope(*this);
  CUmodule module = nullptr;
  PIPELINE_CUDA(cuModuleLoadData, &module, infeed_fill_image);
  PIPELINE_CUDA(cuModuleGetFunction, &fill_, module, "InfeedFill");
  // Urgent, so that our short kernel does not queue behind a whole step.
  int least = 0;
  int greatest = 0;
  PIPELINE_CUDA(cuCtxGetStreamPriorityRange, &least, &greatest);
  for (CUstream* stream : {&copy_stream_, &fill_stream_}) {
    PIPELINE_CUDA(cuStreamCreateWithPriority, stream, CU_STREAM_NON_BLOCKING,
                  greatest);
  }
}

void Gpu::LaunchFill(GridJob job, uint32_t blocks, CUdeviceptr in,
                     CUdeviceptr out, CUstream stream) const {
  std::array<void*, 3> arguments = {&in, &out, &job};
  PIPELINE_CUDA(cuLaunchKernel, fill_, blocks, 1, 1, kGridBlockThreads, 1, 1, 0,
                stream, arguments.data(), nullptr);
}

// Blocking, so that Wait() sleeps instead of spinning.
Fence::Fence(const Gpu& gpu, CUstream stream) {
  CUevent event = nullptr;
  PIPELINE_CUDA(cuEventCreate, &event,
                CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
  event_.reset(event, [&gpu](CUevent doomed) {
    gpu.CleanUp([&] { PIPELINE_CUDA(cuEventDestroy, doomed); });
  });
  PIPELINE_CUDA(cuEventRecord, event, stream);
}

bool Fence::IsDone() const {
  const CUresult status = Cuda().cuEventQuery(event_.get());
  if (status == CUDA_ERROR_NOT_READY) return false;
  CheckCuda(status, "cuEventQuery");
  return true;
}

void Fence::Wait() const { PIPELINE_CUDA(cuEventSynchronize, event_.get()); }

void Fence::MakeStreamWait(CUstream stream) const {
  PIPELINE_CUDA(cuStreamWaitEvent, stream, event_.get(), 0);
}

}  // namespace internal

int CudaDeviceCount() {
  try {
    return internal::CountGpus();
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace pipeline
