#include "src/base/system/affinity.h"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <numeric>
#include <set>
#include <string>
#include <string_view>

#include "pipeline/executor.h"

namespace pipeline {
namespace internal {
namespace {

// The most that Linux can be built for. It refuses a shorter mask than its own.
constexpr int kMaxCpus = 8192;
using CpuMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

// Thread 0 is the caller.
Cpus AffinityOf(pid_t thread) {
  CpuMask mask{};
  Cpus cpus;
  if (sched_getaffinity(thread, sizeof(mask), mask.data()) != 0) return cpus;
  const int count = CPU_COUNT_S(sizeof(mask), mask.data());
  for (int cpu = 0; std::ssize(cpus) < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

// The kernel leaves out the CPUs that the cpuset lacks. If it refuses, the
// thread works where it is.
void SetAffinity(const Cpus& cpus) {
  CpuMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof(mask), mask.data());
  sched_setaffinity(0, sizeof(mask), mask.data());
}

Cpus CpusOfCpuset() {
  const Cpus own = AffinityOf(0);
  Cpus all(kMaxCpus);
  std::iota(all.begin(), all.end(), 0);
  SetAffinity(all);
  all = AffinityOf(0);
  SetAffinity(own);
  return all;
}

struct OpenMpBinding {
  Cpus place;   // The main thread's.
  Cpus before;  // What the process had.
};

// An OpenMP runtime that the process has loaded.
class OpenMpRuntime {
 public:
  explicit OpenMpRuntime(const std::string& path)
      : library_(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {}
  OpenMpRuntime(const OpenMpRuntime&) = delete;
  OpenMpRuntime& operator=(const OpenMpRuntime&) = delete;
  ~OpenMpRuntime() {
    if (library_ != nullptr) dlclose(library_);
  }

  // Empty if it has bound nothing.
  OpenMpBinding Binding() const {
    // Places came with OpenMP 4.5.
    if (library_ == nullptr || !Has("omp_get_place_proc_ids")) return {};
    return Has(kRestoreAffinity) ? BindingOfLlvm() : BindingOfGnu();
  }

 private:
  static constexpr const char* kRestoreAffinity =
      "kmp_set_thread_affinity_mask_initial";

  bool Has(const char* name) const { return dlsym(library_, name) != nullptr; }

  template <typename Result = int, typename... Args>
  Result Call(const char* name, Args... args) const {
    return reinterpret_cast<Result (*)(Args...)>(dlsym(library_, name))(
        args...);
  }

  Cpus Place(int number) const {
    Cpus cpus(Call("omp_get_place_num_procs", number));
    Call<void>("omp_get_place_proc_ids", number, cpus.data());
    std::sort(cpus.begin(), cpus.end());
    return cpus;
  }

  // LLVM's and Intel's runtimes bind at their first use, and asking about
  // places is a use. Until then, the first call here fails harmlessly.
  OpenMpBinding BindingOfLlvm() const {
    const Cpus own = AffinityOf(0);
    if (Call(kRestoreAffinity) != 0) return {};
    const Cpus before = AffinityOf(0);
    SetAffinity(own);
    const int place = Call("omp_get_place_num");
    if (place < 0) return {};
    return {Place(place), before};
  }

  // GNU's runtime binds to its first place when it is loaded. Of the earlier
  // affinity it reports only the size, and the CPUs that are in some place.
  OpenMpBinding BindingOfGnu() const {
    const int places = Call("omp_get_num_places");
    if (places == 0) return {};
    Cpus cpuset = CpusOfCpuset();
    if (std::ssize(cpuset) == Call("omp_get_num_procs")) {
      return {Place(0), std::move(cpuset)};
    }
    std::set<int> cpus;
    for (int number = 0; number < places; ++number) {
      for (const int cpu : Place(number)) cpus.insert(cpu);
    }
    return {Place(0), Cpus(cpus.begin(), cpus.end())};
  }

  void* library_;
};

// Wheels bring copies of their own, with names such as libgomp-a34b3233.so.1,
// whose symbols need not be global.
std::vector<std::string> LoadedOpenMpRuntimes() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        const std::string_view path = library->dlpi_name;
        const std::string_view name = path.substr(path.rfind('/') + 1);
        if (name.starts_with("libgomp") || name.starts_with("libomp") ||
            name.starts_with("libiomp")) {
          static_cast<std::vector<std::string>*>(found)->emplace_back(path);
        }
        return 0;
      },
      &paths);
  return paths;
}

// Set once, and never freed. A runtime that binds later finds only the first
// one's place to bind to.
constinit std::atomic<const OpenMpBinding*> known_binding = nullptr;

// Null if the calling thread is not bound.
const OpenMpBinding* BindingOfThisThread() {
  const OpenMpBinding* binding = known_binding.load();
  return binding != nullptr && AffinityOf(0) == binding->place ? binding
                                                               : nullptr;
}

}  // namespace

void LookForBinding() {
  constexpr std::array kVariables = {"OMP_PROC_BIND", "OMP_PLACES",
                                     "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  const auto is_set = [](const char* name) {
    return std::getenv(name) != nullptr;
  };
  if (known_binding.load() != nullptr ||
      std::ranges::none_of(kVariables, is_set)) {
    return;
  }
  for (const std::string& path : LoadedOpenMpRuntimes()) {
    OpenMpBinding binding = OpenMpRuntime(path).Binding();
    if (binding.before.size() <= binding.place.size()) continue;
    const auto* found = new OpenMpBinding(std::move(binding));
    const OpenMpBinding* none = nullptr;
    if (!known_binding.compare_exchange_strong(none, found)) delete found;
    return;
  }
}

Cpus MainThreadAffinity() { return AffinityOf(getpid()); }

Cpus UnboundAffinity() {
  const OpenMpBinding* binding = BindingOfThisThread();
  return binding != nullptr ? binding->before : AffinityOf(0);
}

void UnbindThisThread() {
  if (const auto* binding = BindingOfThisThread()) SetAffinity(binding->before);
}

ScopedUnbind::ScopedUnbind() {
  if (gettid() == getpid()) LookForBinding();
  if (const auto* binding = BindingOfThisThread()) {
    SetAffinity(binding->before);
    place_ = &binding->place;
  }
}

ScopedUnbind::~ScopedUnbind() {
  if (place_ != nullptr) SetAffinity(*place_);
}

}  // namespace internal

std::vector<int> UsableCpus() {
  internal::LookForBinding();
  return internal::UnboundAffinity();
}

}  // namespace pipeline
