#include "src/base/system/cores.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "pipeline/executor.h"
#include "src/base/parse.h"
#include "src/base/system/cgroups.h"
#include "src/base/system/process.h"
#include "src/base/system/procfs.h"

namespace pipeline {
namespace internal {
namespace {

constinit std::atomic<int> recent_default_threads = 0;

int CpusInAffinity() {
  const size_t count = UsableCpus().size();
  return static_cast<int>(count > 0 ? count
                                    : std::thread::hardware_concurrency());
}

// "0-3,8" has 5.
int64_t CpusInList(std::string_view list) {
  int64_t count = 0;
  for (const std::string_view range : SplitAny(list, ",")) {
    const auto first = ParseLeadingInt(range);
    const auto last = ParseLeadingInt(range.substr(range.find('-') + 1));
    if (first && last) count += *last - *first + 1;
  }
  return count;
}

int64_t NumberIn(const CpuEnvironment& environment, const char* variable) {
  return ParseLeadingInt(environment.variable(variable)).value_or(0);
}

// This node's entry in a list such as "4(x2),3". Only a step has the variable:
// the script that sbatch runs is alone, whatever the job's tasks.
int64_t SlurmTasksHere(const CpuEnvironment& environment) {
  int64_t node = NumberIn(environment, "SLURM_NODEID");
  if (environment.variable("SLURM_PROCID").empty()) return 0;
  const std::string tasks = environment.variable("SLURM_STEP_TASKS_PER_NODE");
  for (const std::string_view run : SplitAny(tasks, ",")) {
    const size_t times = run.find('x');
    const int64_t nodes =
        times == std::string_view::npos
            ? 1
            : ParseLeadingInt(run.substr(times + 1)).value_or(1);
    if (nodes < 1) break;
    if (node < nodes) return ParseLeadingInt(run).value_or(0);
    node -= nodes;
  }
  return 0;
}

struct LocalRanks {
  int64_t count = 1;
  int64_t cpus = 0;  // Their total, if the launcher gives it.
};

LocalRanks FindLocalRanks(const CpuEnvironment& environment) {
  // Innermost first: torchrun is often itself started by mpirun or Slurm.
  constexpr std::array kVariables = {
      "LOCAL_WORLD_SIZE",            // torchrun, Accelerate, Ray Train
      "HOROVOD_LOCAL_SIZE",          // horovodrun
      "OMPI_COMM_WORLD_LOCAL_SIZE",  // Open MPI
      "MV2_COMM_WORLD_LOCAL_SIZE",   // MVAPICH
      "MPI_LOCALNRANKS",             // MPICH, Intel MPI
      "PALS_LOCAL_SIZE",             // HPE Cray
      "PMI_LOCAL_SIZE",
  };
  for (const char* name : kVariables) {
    if (const int64_t count = NumberIn(environment, name); count > 0)
      return {count};
  }
  // DeepSpeed sets both. LOCAL_SIZE alone is too common a name to trust.
  if (NumberIn(environment, "CROSS_SIZE") > 0 &&
      NumberIn(environment, "LOCAL_SIZE") > 0) {
    return {NumberIn(environment, "LOCAL_SIZE")};
  }
  // Lightning gives only the total, but ranks that meet on the loopback
  // interface are all here. Kubeflow gives that address to the first of many
  // hosts too, but no local rank.
  const std::string master = environment.variable("MASTER_ADDR");
  if (NumberIn(environment, "WORLD_SIZE") > 1 &&
      !environment.variable("LOCAL_RANK").empty() &&
      (master == "localhost" || master == "::1" || master == "127.0.0.1")) {
    return {NumberIn(environment, "WORLD_SIZE")};
  }
  const int64_t tasks = SlurmTasksHere(environment);
  if (tasks < 1) return {};
  return {tasks, NumberIn(environment, "SLURM_CPUS_ON_NODE")};
}

struct Launcher {
  std::string folder;  // In /proc; empty if it was not found.
  int64_t cpus = 0;    // Its own, or else the most that any ancestor has.
};

// The nearest ancestor with a child for each rank. Those in between are
// wrappers, which may be pinned as this rank is.
Launcher FindLauncher(const CpuEnvironment& environment, int64_t ranks) {
  constexpr int kMaxAncestors = 64;
  Launcher launcher = {"", environment.affinity};
  std::string status = ReadKernelFile(environment.root + "/proc/self/status");
  for (int i = 0; i < kMaxAncestors; ++i) {
    const std::string parent(KernelField(status, "PPid"));
    if (ParseLeadingInt(parent).value_or(0) < 1) break;
    const std::string folder = environment.root + "/proc/" + parent;
    status = ReadKernelFile(folder + "/status");
    const int64_t cpus = CpusInList(KernelField(status, "Cpus_allowed_list"));
    launcher.cpus = std::max(launcher.cpus, cpus);
    // One that is pinned more narrowly than its rank tells nothing.
    if (cpus >= environment.affinity &&
        std::ssize(ChildProcesses(folder)) >= ranks) {
      return {folder, cpus};
    }
  }
  return launcher;
}

// In cores. 0 if there is no limit, which the files spell "max" or -1.
double QuotaOf(const Cgroup& group) {
  const std::string& folder = group.folder;
  const std::string text =
      group.version2 ? ReadKernelFile(folder + "/cpu.max")
                     : ReadKernelFile(folder + "/cpu.cfs_quota_us") +
                           ReadKernelFile(folder + "/cpu.cfs_period_us");
  const auto words = SplitAny(text, " \n");
  if (words.size() != 2) return 0;
  const int64_t quota = ParseLeadingInt(words[0]).value_or(0);
  const int64_t period = ParseLeadingInt(words[1]).value_or(0);
  if (quota <= 0 || period <= 0) return 0;
  return static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace

int ThreadsIn(const CpuEnvironment& environment) {
  constexpr double kMaxThreads = 4096;  // An executor's limit.
  const LocalRanks ranks = FindLocalRanks(environment);
  const auto count = static_cast<double>(ranks.count);
  double cores = environment.affinity;
  Launcher launcher;
  if (ranks.count > 1) {
    // Divide the CPUs of all the ranks together. This rank's own affinity may
    // be its share already.
    launcher = FindLauncher(environment, ranks.count);
    const int64_t together = ranks.cpus > 0 ? ranks.cpus : launcher.cpus;
    cores = std::min(cores, static_cast<double>(together) / count);
  }
  for (const Cgroup& group :
       CgroupsFor("cpu", environment.root, launcher.folder)) {
    if (const double quota = QuotaOf(group); quota > 0)
      cores = std::min(cores, group.shared ? quota / count : quota);
  }
  return static_cast<int>(std::clamp(std::ceil(cores), 1.0, kMaxThreads));
}

int RecentDefaultThreads() {
  const int threads = recent_default_threads.load(std::memory_order_relaxed);
  return threads > 0 ? threads : DefaultThreads();
}

}  // namespace internal

int DefaultThreads() {
  const int threads =
      internal::ThreadsIn({internal::CpusInAffinity(), internal::GetEnv});
  internal::recent_default_threads.store(threads, std::memory_order_relaxed);
  return threads;
}

}  // namespace pipeline
