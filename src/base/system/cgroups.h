// The control groups that limit this process, in version 1 or 2.

#ifndef PIPELINE_BASE_SYSTEM_CGROUPS_H_
#define PIPELINE_BASE_SYSTEM_CGROUPS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal {

struct Cgroup {
  std::string folder;  // It has a file for each limit.
  bool version2 = false;
  // Whether the `other` process is, or may be, in it too.
  bool shared = true;
};

// This process's group for a controller, such as "cpu", and that group's
// visible ancestors. `root` prefixes every path. `other` is a process's folder
// in /proc, or empty.
std::vector<Cgroup> CgroupsFor(std::string_view controller,
                               const std::string& root = "",
                               const std::string& other = "");

// The machine's bytes of memory, or a group's limit if that is less.
int64_t UsableMemory(const std::string& root = "");

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_CGROUPS_H_
