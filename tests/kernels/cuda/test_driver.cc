// A libcuda.so.1 for machines with no GPU. Its streams do their work as late as
// CUDA allows, and out of step, so a missing wait gives wrong bytes. Its device
// addresses cannot be read by the host, and a misuse aborts.

#include <cuda.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <string_view>
#include <vector>

#include "kernels/grid_fill.h"

// NOLINTBEGIN(readability-identifier-naming)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

struct CUctx_st {
  CUdevice device;
};

struct CUstream_st {
  CUcontext context = nullptr;
  std::deque<std::function<void()>> work;
  size_t done = 0;
  bool capturing = false;

  size_t given() const { return done + work.size(); }
  void RunUntil(size_t position) {
    for (; done < position; ++done) {
      work.front()();
      work.pop_front();
    }
  }
};

struct CUevent_st {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  size_t position = 0;
};

namespace {

constexpr int kGpus = 2;
constexpr size_t kMemory = size_t{1} << 30;
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 62;  // No host address has it.

struct Machine {
  std::mutex mutex;
  std::array<CUctx_st, kGpus> contexts = {{{0}, {1}}};
  std::array<CUstream_st, kGpus> default_streams;
  std::deque<CUstream_st> streams;
  std::map<uintptr_t, size_t> buffers;  // Pinned and on a device.
  size_t device_bytes = 0;
  std::mt19937 random{1};  // NOLINT(cert-msc51-cpp)
};

Machine& machine = *new Machine();
thread_local std::vector<CUcontext> context_stack;

void Require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "The test driver was misused: %s.\n", rule);
  std::abort();
}

// Runs `call` alone, if this thread has a context.
template <typename Call>
CUresult InContext(const Call& call) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  const std::lock_guard lock(machine.mutex);
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    return CUDA_SUCCESS;
  } else {
    return call();
  }
}

CUstream Resolve(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY ||
      stream == CU_STREAM_PER_THREAD) {
    return &machine.default_streams.at(context_stack.back()->device);
  }
  Require(stream->context == context_stack.back(), "another GPU's stream");
  return stream;
}

CUresult Enqueue(CUstream stream, const std::function<void()>& work) {
  return InContext([&] { Resolve(stream)->work.push_back(work); });
}

char* Bytes(uintptr_t address, size_t size, bool on_device) {
  auto found = machine.buffers.upper_bound(address);
  Require(found != machine.buffers.begin() &&
              address + size <= (--found)->first + found->second,
          "memory that is not pinned, was freed, or is too small");
  Require(((address & kDeviceBit) != 0) == on_device,
          "the wrong side's memory");
  return reinterpret_cast<char*>(address & ~kDeviceBit);  // NOLINT
}

uintptr_t Allocate(size_t size, uintptr_t mark) {
  Require(size > 0, "an empty allocation");
  void* data = std::memset(std::malloc(size), 0xa5, size);
  machine.buffers[reinterpret_cast<uintptr_t>(data) | mark] = size;
  return reinterpret_cast<uintptr_t>(data) | mark;
}

CUresult Free(uintptr_t address, bool on_device) {
  return InContext([&] {
    std::free(Bytes(address, 0, on_device));
    if (on_device) machine.device_bytes -= machine.buffers.at(address);
    machine.buffers.erase(address);
  });
}

// Some stream, now and then, takes one step.
void LetTimePass() {
  if (machine.streams.empty() || machine.random() % 4 != 0) return;
  CUstream_st& some =
      machine.streams[machine.random() % machine.streams.size()];
  if (!some.work.empty()) some.RunUntil(some.done + 1);
}

template <typename T>
CUresult Give(T* to, std::type_identity_t<T> value) {
  *to = value;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) {
  static const pid_t first_process = getpid();
  if (getpid() != first_process) return CUDA_ERROR_NOT_INITIALIZED;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == 0 ? CUDA_ERROR_NO_DEVICE
                                             : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult status, const char** name) {
  if (status != CUDA_ERROR_NO_DEVICE) return CUDA_ERROR_INVALID_VALUE;
  return Give(name, "CUDA_ERROR_NO_DEVICE");
}

CUresult cuDeviceGetCount(int* count) { return Give(count, kGpus); }
CUresult cuDeviceGet(CUdevice* device, int index) {
  return index < kGpus ? Give(device, index) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Give(context, &machine.contexts.at(device));
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return InContext([&] {
    *context = context_stack.back();
    context_stack.pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return InContext([&] { *device = context_stack.back()->device; });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return InContext([&] { *least = *greatest = 0; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(current, *mode);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* /*module*/, const void* image) {
  return InContext([&] {
    Require(*static_cast<const uint32_t*>(image) == 0xba55ed50, "no fatbin");
  });
}

CUresult cuModuleGetFunction(CUfunction* /*function*/, CUmodule /*module*/,
                             const char* name) {
  return std::string_view(name) == "InfeedFill" ? CUDA_SUCCESS
                                                : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return InContext([&] {
    if (size > kMemory - machine.device_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    machine.device_bytes += size;
    return Give(address, Allocate(size, kDeviceBit));
  });
}

CUresult cuMemHostAlloc(void** data, size_t size, unsigned /*flags*/) {
  return InContext([&] { *data = Bytes(Allocate(size, 0), size, false); });
}

CUresult cuMemFree(CUdeviceptr address) { return Free(address, true); }
CUresult cuMemFreeHost(void* data) {
  return Free(reinterpret_cast<uintptr_t>(data), false);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return InContext([&] {
    *total = kMemory;
    *free = kMemory - machine.device_bytes;
  });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags,
                                    int /*priority*/) {
  return InContext([&] {
    Require(flags == CU_STREAM_NON_BLOCKING, "a stream that blocks");
    *stream = &machine.streams.emplace_back();
    (*stream)->context = context_stack.back();
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return InContext(
      [&] { Resolve(stream)->RunUntil(Resolve(stream)->given()); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return InContext([&] { Resolve(stream)->capturing = true; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* /*graph*/) {
  return InContext([&] { Resolve(stream)->capturing = false; });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return InContext([&] {
    *status = Resolve(stream)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                         : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return InContext([&] { *event = new CUevent_st{context_stack.back()}; });
}

CUresult cuEventDestroy(CUevent event) {
  return InContext([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return InContext([&] {
    Require(event->context == context_stack.back(), "another GPU's event");
    event->stream = Resolve(stream);
    Require(!event->stream->capturing, "an event in a graph");
    event->position = event->stream->given();
  });
}

CUresult cuEventQuery(CUevent event) {
  return InContext([&] {
    LetTimePass();
    return event->stream->done >= event->position ? CUDA_SUCCESS
                                                  : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return InContext([&] { event->stream->RunUntil(event->position); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return Enqueue(stream,
                 [now = *event] { now.stream->RunUntil(now.position); });
}

// Tests use it to delay a real stream. These are late enough.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn /*call*/, void* /*data*/) {
  return Enqueue(stream, [] {});
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size,
                           CUstream stream) {
  return Enqueue(stream, [=] {
    std::memcpy(Bytes(to, size, true),
                Bytes(reinterpret_cast<uintptr_t>(from), size, false), size);
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size,
                           CUstream stream) {
  return Enqueue(stream,
                 [=] { std::memcpy(to, Bytes(from, size, true), size); });
}

CUresult cuLaunchKernel(CUfunction /*function*/, unsigned blocks, unsigned rows,
                        unsigned layers, unsigned threads, unsigned thread_rows,
                        unsigned thread_layers, unsigned /*shared*/,
                        CUstream stream, void** arguments, void** /*extra*/) {
  Require(blocks > 0 && rows * layers * thread_rows * thread_layers == 1,
          "a launch of the wrong shape");
  const CUdeviceptr in = *static_cast<CUdeviceptr*>(arguments[0]);
  const CUdeviceptr out = *static_cast<CUdeviceptr*>(arguments[1]);
  const auto job = *static_cast<pipeline::internal::GridJob*>(arguments[2]);
  return Enqueue(stream, [=] {
    const char* from = Bytes(in, job.values_at, true);
    char* to = Bytes(
        out,
        job.segments / job.segments_per_line * job.line_words * job.to_size,
        true);
    for (unsigned i = 0; i < blocks * threads; ++i) {
      RunGridThread(job, from, to, blocks, i / threads,
                    static_cast<int>(i % threads));
    }
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(readability-identifier-naming)
