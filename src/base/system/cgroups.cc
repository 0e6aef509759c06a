#include "src/base/system/cgroups.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "src/base/parse.h"
#include "src/base/system/procfs.h"

namespace pipeline::internal {
namespace {

bool Lists(std::string_view list, std::string_view controller) {
  return std::ranges::count(SplitAny(list, ","), controller) > 0;
}

// Without a last slash, so that the top is empty.
std::string GroupPath(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return std::string(path);
}

bool IsInGroup(const std::string& path, const std::string& group) {
  return (path + "/").starts_with(group + "/");
}

// From lines such as "4:cpu,cpuacct:/a/b" and, in version 2, "0::/a/b".
std::optional<std::string> GroupAmong(std::string_view lines, bool version2,
                                      std::string_view controller) {
  for (std::string_view line : SplitAny(lines, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    if (version2 ? colon == 0 : Lists(line.substr(0, colon), controller)) {
      return GroupPath(line.substr(colon + 1));
    }
  }
  return std::nullopt;
}

// mountinfo writes blanks and backslashes as a backslash and 3 octal digits.
std::string MountPath(std::string_view text) {
  std::string path;
  for (size_t i = 0; i < text.size(); ++i) {
    path += text[i];
    if (text[i] != '\\' || i + 3 >= text.size()) continue;
    int code = 0;
    std::from_chars(text.data() + i + 1, text.data() + i + 4, code, 8);
    path.back() = static_cast<char>(code);
    i += 3;
  }
  return GroupPath(path);
}

}  // namespace

std::vector<Cgroup> CgroupsFor(std::string_view controller,
                               const std::string& root,
                               const std::string& other) {
  const std::string ours = ReadKernelFile(root + "/proc/self/cgroup");
  const std::string theirs =
      other.empty() ? "" : ReadKernelFile(other + "/cgroup");
  const std::string mounts = ReadKernelFile(root + "/proc/self/mountinfo");
  std::vector<Cgroup> groups;
  for (const std::string_view mount : SplitAny(mounts, "\n")) {
    const size_t dash = mount.find(" - cgroup");
    if (dash == std::string_view::npos) continue;
    const auto place = SplitAny(mount.substr(0, dash), " ");
    const auto kind = SplitAny(mount.substr(dash + 2), " ");
    const bool version2 = kind[0] == "cgroup2";
    if (place.size() < 5 || !(version2 || Lists(kind.back(), controller))) {
      continue;
    }
    // A container mounts only its own part of the tree.
    const std::string top = MountPath(place[3]);
    const std::string folder = root + MountPath(place[4]);
    const auto other_group = GroupAmong(theirs, version2, controller);
    auto group = GroupAmong(ours, version2, controller);
    if (!group || !IsInGroup(*group, top)) continue;
    // Outside the cgroup namespace, where no limit of ours can be seen.
    if (IsInGroup(group->substr(top.size()), "/..")) continue;
    for (;; group->resize(group->rfind('/'))) {
      groups.push_back({folder + group->substr(top.size()), version2,
                        !other_group || IsInGroup(*other_group, *group)});
      if (*group == top) break;
    }
  }
  return groups;
}

int64_t UsableMemory(const std::string& root) {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const Cgroup& group : CgroupsFor("memory", root)) {
    const std::string limit = ReadKernelFile(
        group.folder +
        (group.version2 ? "/memory.max" : "/memory.limit_in_bytes"));
    bytes = std::min(bytes, ParseLeadingInt(limit).value_or(bytes));
  }
  return bytes;
}

}  // namespace pipeline::internal
