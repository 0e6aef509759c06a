// Reading what the kernel says of processes. A file that is missing, hidden or
// gone reads as empty.

#ifndef PIPELINE_BASE_SYSTEM_PROCFS_H_
#define PIPELINE_BASE_SYSTEM_PROCFS_H_

#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal {

std::string ReadKernelFile(const std::string& path);

// What follows "name:" and blanks on a line, as in /proc/self/status.
std::string_view KernelField(std::string_view text, std::string_view name);

// The process ids of the children of a process, such as "/proc/self".
std::vector<std::string> ChildProcesses(const std::string& folder);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_PROCFS_H_
