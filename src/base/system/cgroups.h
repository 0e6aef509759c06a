// The CPU quotas of cgroups, in versions 1 and 2.

#ifndef PIPELINE_BASE_SYSTEM_CGROUPS_H_
#define PIPELINE_BASE_SYSTEM_CGROUPS_H_

#include <string>
#include <vector>

namespace pipeline::internal {

struct CpuQuota {
  double cores = 0;
  // Whether the other process is under it too, or may be.
  bool shared = true;
};

// Those of this process's group and of each visible group above it. `root`
// stands before every path; `other` is a process's folder in /proc, or empty.
std::vector<CpuQuota> CpuQuotas(const std::string& root,
                                const std::string& other);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_CGROUPS_H_
