#include "tests/faults/injection.h"

#include <fcntl.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <new>
#include <utility>

#include "src/base/random.h"

namespace pipeline::testing {
namespace {

using Counts = std::array<std::atomic<int64_t>, kFailureKinds>;

constinit std::atomic<bool> injecting = false;
constinit std::atomic<Failure> failing = Failure::kAllocation;
constinit std::atomic<int64_t> fail_after = 0;
constinit std::atomic<int64_t> failures_left = 0;
constinit std::atomic<uint64_t> stutter = 0;
constinit Counts chances{};
constinit Counts injected{};
constinit std::array<std::atomic<uint32_t>, 4096> visits{};
constinit std::atomic<BeforeRead*> before_read = nullptr;
constinit thread_local int spared = 0;

// All of it is relaxed, or it would hide races from ThreadSanitizer.
constexpr auto kRelaxed = std::memory_order_relaxed;

bool Active() { return injecting.load(kRelaxed) && spared == 0; }

bool FailsAt(Failure failure, bool is_chance) {
  const auto kind = static_cast<size_t>(failure);
  const int64_t so_far = chances[kind].fetch_add(is_chance ? 1 : 0, kRelaxed) +
                         (is_chance ? 1 : 0);
  if (failure != failing.load(kRelaxed) ||
      so_far <= fail_after.load(kRelaxed) ||
      failures_left.fetch_sub(1, kRelaxed) <= 0) {
    return false;
  }
  injected[kind].fetch_add(1, kRelaxed);
  return true;
}

// The caller and the depth of the stack stand for the place.
bool AllocationFails(const void* caller, const void* frame) {
  if (!Active()) return false;
  const size_t place = (reinterpret_cast<uintptr_t>(caller) % 4096 * 97 +
                        reinterpret_cast<uintptr_t>(frame) % 4096 / 16) %
                       visits.size();
  const uint32_t visit = visits[place].fetch_add(1, kRelaxed) + 1;
  return FailsAt(Failure::kAllocation, std::has_single_bit(visit));
}

uint64_t StutterDraw() {
  if (!Active() || stutter.load(kRelaxed) == 0) return 0;
  return internal::Hash({stutter.fetch_add(1, kRelaxed)});
}

}  // namespace

void Inject(const Injection& injection) {
  injecting = false;
  for (auto& count : visits) count.store(0, kRelaxed);
  for (auto& count : chances) count = 0;
  failing = injection.failure;
  fail_after = injection.after;
  failures_left = injection.count;
  stutter = injection.stutter_seed;
  injecting = true;
}

void StopInjecting() { injecting = false; }

int64_t Chances(Failure failure) {
  return chances[static_cast<size_t>(failure)];
}

int64_t TimesInjected(Failure failure) {
  return injected[static_cast<size_t>(failure)];
}

bool Fails(Failure failure) { return Active() && FailsAt(failure, true); }

size_t Stutter(size_t size) {
  const uint64_t draw = StutterDraw();
  if (size < 2 || draw % 2 == 0) return size;
  return draw % 8 == 1 ? 1 : 1 + (draw >> 8) % size;
}

BeforeRead::BeforeRead(int64_t after, std::function<void()> action)
    : left_(after), action_(std::move(action)) {
  before_read = this;
}

BeforeRead::~BeforeRead() { before_read = nullptr; }

void BeforeRead::CountRead() {
  if (left_.fetch_sub(1, kRelaxed) == 0) action_();
}

Spared::Spared() { ++spared; }
Spared::~Spared() { --spared; }

}  // namespace pipeline::testing

[[gnu::noinline]] void* operator new(size_t size) {
  void* data = pipeline::testing::AllocationFails(__builtin_return_address(0),
                                                  __builtin_frame_address(0))
                   ? nullptr
                   : std::malloc(size);
  if (data == nullptr) throw std::bad_alloc();
  return data;
}
// simdjson checks only the last and largest of those that it makes together.
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void* operator new[](size_t size) { return operator new(size); }
void operator delete[](void* data) noexcept { std::free(data); }
void operator delete[](void* data, size_t /*size*/) noexcept {
  std::free(data);
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t /*size*/) noexcept { std::free(data); }

// NOLINTBEGIN: the linker's --wrap fixes these names.
extern "C" {

int __real_posix_memalign(void** data, size_t alignment, size_t size);
int __wrap_posix_memalign(void** data, size_t alignment, size_t size) {
  return pipeline::testing::Fails(pipeline::testing::Failure::kBuffer)
             ? ENOMEM
             : __real_posix_memalign(data, alignment, size);
}

ssize_t __real_pread64(int file, void* out, size_t size, off64_t offset);
ssize_t __wrap_pread64(int file, void* out, size_t size, off64_t offset) {
  if (auto* hook =
          pipeline::testing::before_read.load(pipeline::testing::kRelaxed)) {
    hook->CountRead();
  }
  const bool interrupted = pipeline::testing::StutterDraw() % 4 == 1;
  if (!interrupted &&
      !pipeline::testing::Fails(pipeline::testing::Failure::kRead)) {
    return __real_pread64(file, out, pipeline::testing::Stutter(size), offset);
  }
  errno = interrupted ? EINTR : EIO;
  return -1;
}

int __real_open64(const char* path, int flags, ...);
int __wrap_open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (!pipeline::testing::Fails(pipeline::testing::Failure::kOpen))
    return __real_open64(path, flags, mode);
  errno = EMFILE;
  return -1;
}
}
// NOLINTEND
