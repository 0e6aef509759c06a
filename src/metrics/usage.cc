#include "src/metrics/usage.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/system/process.h"
#include "src/base/system/procfs.h"

namespace pipeline::internal {
namespace {

double SecondsOnClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) +
         1e-9 * static_cast<double>(time.tv_nsec);
}

int64_t BytesInField(std::string_view text, std::string_view name) {
  return ParseLeadingInt(KernelField(text, name)).value_or(0) * 1024;
}

// The descendants' folders in /proc, parents first.
std::vector<std::string> Descendants() {
  // A quick test for having no children. It neither waits nor reaps.
  siginfo_t ignored{};
  if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  std::vector<std::string> folders = {"/proc/self"};
  for (size_t i = 0; i < folders.size(); ++i) {
    for (const std::string& child : ChildProcesses(folders[i])) {
      folders.push_back("/proc/" + child);
    }
  }
  folders.erase(folders.begin());
  return folders;
}

// A process that has ended counts in the totals of the parent that reaped it.
double CpuSecondsOfTree() {
  rusage reaped{};
  getrusage(RUSAGE_CHILDREN, &reaped);
  double seconds = 0;
  for (const timeval& time : {reaped.ru_utime, reaped.ru_stime}) {
    seconds += static_cast<double>(time.tv_sec) +
               1e-6 * static_cast<double>(time.tv_usec);
  }
  int64_t ticks = 0;
  for (const std::string& folder : Descendants()) {
    const std::string stat = ReadKernelFile(folder + "/stat");
    // After the name, which may hold anything: utime, stime, cutime, cstime.
    const std::string figures = stat.substr(stat.rfind(')') + 1);
    const auto words = SplitAny(figures, " ");
    for (size_t i = 11; i < 15 && i < words.size(); ++i) {
      ticks += ParseLeadingInt(words[i]).value_or(0);
    }
  }
  return seconds + SecondsOnClock(CLOCK_PROCESS_CPUTIME_ID) +
         static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

// For a single process, its resident size. Worker processes share most of their
// memory, so with those it is the sum of the proportional sizes, in which
// mapped files count once.
int64_t MemoryOfTree(std::vector<std::string> descendants) {
  const std::string status = ReadKernelFile("/proc/self/status");
  const int64_t resident = BytesInField(status, "VmRSS");
  if (descendants.empty()) return resident;
  descendants.emplace_back("/proc/self");
  int64_t bytes = 0;
  bool by_kind = false;  // From Linux 5.3.
  for (const std::string& folder : descendants) {
    const std::string sizes = ReadKernelFile(folder + "/smaps_rollup");
    bytes += BytesInField(sizes, "Pss") - BytesInField(sizes, "Pss_File");
    by_kind = by_kind || !KernelField(sizes, "Pss_File").empty();
  }
  if (by_kind) bytes += BytesInField(status, "RssFile");
  return std::max(bytes, resident);
}

int64_t HighWaterMark() {
  return BytesInField(ReadKernelFile("/proc/self/status"), "VmHWM");
}

}  // namespace

struct UsageWatch::Sampler {
  void Sample() {
    std::vector<std::string> descendants = Descendants();
    usage.processes =
        std::max<int64_t>(usage.processes, 1 + std::ssize(descendants));
    usage.peak_memory =
        std::max(usage.peak_memory, MemoryOfTree(std::move(descendants)));
  }

  void Run(const std::stop_token& stop) {
    // Reading large processes' maps is slow, and must not slow what is timed.
    constexpr double kMinPause = 0.02;
    constexpr double kPausePerWork = 30;
    std::chrono::duration<double> pause(kMinPause);
    std::unique_lock lock(mutex);
    while (true) {
      wake.wait_for(lock, stop, pause, [this] { return prompted; });
      if (stop.stop_requested()) break;
      prompted = false;
      lock.unlock();
      const double before = CpuSecondsOfThread();
      Sample();
      pause = std::chrono::duration<double>(
          std::max(kMinPause, kPausePerWork * (CpuSecondsOfThread() - before)));
      lock.lock();
    }
    cpu_seconds = CpuSecondsOfThread();
  }

  // Only the sampling thread uses these two while it runs.
  TreeUsage usage;
  double cpu_seconds = 0;

  std::mutex mutex;
  std::condition_variable_any wake;
  bool prompted = false;
  std::jthread thread;  // Last, so that it is joined first.
};

UsageWatch::UsageWatch()
    : generation_(ForkGeneration()),
      sampler_(std::make_unique<Sampler>()),
      high_water_(HighWaterMark()) {
  sampler_->Sample();
  sampler_->usage.start_memory = sampler_->usage.peak_memory;
  sampler_->thread = StartingThread([sampler = sampler_.get()] {
    return std::jthread(std::bind_front(&Sampler::Run, sampler));
  });
  cpu_before_ = CpuSecondsOfTree();
}

UsageWatch::~UsageWatch() {
  // A forked child has no such thread to wait for.
  if (generation_ != ForkGeneration()) std::ignore = sampler_.release();
}

void UsageWatch::Prompt() {
  const std::lock_guard lock(sampler_->mutex);
  sampler_->prompted = true;
  sampler_->wake.notify_one();
}

TreeUsage UsageWatch::Finish() {
  sampler_->thread = {};  // Stops and joins it.
  const double cpu = CpuSecondsOfTree() - cpu_before_ - sampler_->cpu_seconds;
  sampler_->Sample();
  TreeUsage usage = sampler_->usage;
  usage.cpu_seconds = std::max(cpu, 0.0);
  // The kernel's mark misses no peak, but it may be from before the stretch.
  if (const int64_t mark = HighWaterMark(); mark > high_water_) {
    usage.peak_memory = std::max(usage.peak_memory, mark);
  }
  return usage;
}

double UsageWatch::CpuSecondsOfThread() {
  return SecondsOnClock(CLOCK_THREAD_CPUTIME_ID);
}

}  // namespace pipeline::internal
