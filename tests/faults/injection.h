// Makes this program's allocations and reads fail. The library has no hook for
// that: operator new is replaced, and the linker diverts three C functions.

#ifndef PIPELINE_TESTS_FAULTS_INJECTION_H_
#define PIPELINE_TESTS_FAULTS_INJECTION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace pipeline::testing {

enum class Failure : uint8_t { kAllocation, kBuffer, kRead, kOpen };
inline constexpr int kFailureKinds = 4;

struct Injection {
  Failure failure = Failure::kAllocation;
  // That many chances to fail pass first. An allocation is one only on the
  // first, second, fourth, eighth... visit to its place in the code, or nearly
  // all failures would be in a few inner loops.
  int64_t after = INT64_MAX;
  int64_t count = 1;  // Of calls that fail from then on, in any thread.
  // Unless it is 0, some reads are short and some are interrupted.
  int64_t stutter_seed = 0;
};

void Inject(const Injection& injection);
void StopInjecting();
// Since Inject().
int64_t Chances(Failure failure);
// Since the program began.
int64_t TimesInjected(Failure failure);

// For a FileSystem: whether this read fails, and how much of it is done if not.
bool Fails(Failure failure);
size_t Stutter(size_t size);

// Calls `action` just before a read of a local file, once `after` have passed.
class BeforeRead {
 public:
  BeforeRead(int64_t after, std::function<void()> action);
  BeforeRead(const BeforeRead&) = delete;
  BeforeRead& operator=(const BeforeRead&) = delete;
  ~BeforeRead();

  bool happened() const { return left_ < 0; }
  void CountRead();

 private:
  std::atomic<int64_t> left_;
  std::function<void()> action_;
};

// Spares this thread, for the test's own work.
class Spared {
 public:
  Spared();
  Spared(const Spared&) = delete;
  Spared& operator=(const Spared&) = delete;
  ~Spared();
};

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_INJECTION_H_
