// The CPU quotas of cgroups, in versions 1 and 2.

#ifndef PIPELINE_BASE_SYSTEM_CGROUPS_H_
#define PIPELINE_BASE_SYSTEM_CGROUPS_H_

#include <string>
#include <vector>

namespace pipeline::internal {

struct CpuQuota {
  double cores = 0;
  // Whether the `other` process is, or may be, under the same quota.
  bool shared = true;
};

// Returns the quotas of this process's group and of its visible ancestors.
// `root` prefixes every path. `other` is a process's folder in /proc, or empty.
std::vector<CpuQuota> CpuQuotas(const std::string& root,
                                const std::string& other);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_CGROUPS_H_
