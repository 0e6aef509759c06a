#include "src/base/system/cgroups.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "src/base/parse.h"
#include "src/base/system/procfs.h"

namespace pipeline::internal {
namespace {

bool ListsCpuController(std::string_view list) {
  const auto names = SplitAny(list, ",");
  return std::find(names.begin(), names.end(), "cpu") != names.end();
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
std::optional<std::string> GroupAmong(std::string_view lines, bool version2) {
  for (std::string_view line : SplitAny(lines, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    if (version2 ? colon == 0 : ListsCpuController(line.substr(0, colon))) {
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

// 0 if there is no limit, which the files spell "max" or -1.
double QuotaIn(const std::string& folder, bool version2) {
  const std::string text =
      version2 ? ReadKernelFile(folder + "/cpu.max")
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

std::vector<CpuQuota> CpuQuotas(const std::string& root,
                                const std::string& other) {
  const std::string ours = ReadKernelFile(root + "/proc/self/cgroup");
  const std::string theirs =
      other.empty() ? "" : ReadKernelFile(other + "/cgroup");
  const std::string mounts = ReadKernelFile(root + "/proc/self/mountinfo");
  std::vector<CpuQuota> quotas;
  for (const std::string_view mount : SplitAny(mounts, "\n")) {
    const size_t dash = mount.find(" - cgroup");
    if (dash == std::string_view::npos) continue;
    const auto place = SplitAny(mount.substr(0, dash), " ");
    const auto kind = SplitAny(mount.substr(dash + 2), " ");
    const bool version2 = kind[0] == "cgroup2";
    if (place.size() < 5 || !(version2 || ListsCpuController(kind.back()))) {
      continue;
    }
    // A container mounts only its own part of the tree.
    const std::string top = MountPath(place[3]);
    const std::string folder = root + MountPath(place[4]);
    const auto other_group = GroupAmong(theirs, version2);
    auto group = GroupAmong(ours, version2);
    if (!group || !IsInGroup(*group, top)) continue;
    // Outside the cgroup namespace, where no quota of ours can be seen.
    if (IsInGroup(group->substr(top.size()), "/..")) continue;
    for (;; group->resize(group->rfind('/'))) {
      const double cores =
          QuotaIn(folder + group->substr(top.size()), version2);
      if (cores > 0) {
        quotas.push_back(
            {cores, !other_group || IsInGroup(*other_group, *group)});
      }
      if (*group == top) break;
    }
  }
  return quotas;
}

}  // namespace pipeline::internal
