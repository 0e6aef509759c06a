#include "src/base/system/procfs.h"

#include <array>
#include <cstdio>
#include <memory>

#include "src/base/parse.h"
#include "src/base/system/folder.h"

namespace pipeline::internal {

std::string ReadKernelFile(const std::string& path) {
  const auto release = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(release)> file(
      std::fopen(path.c_str(), "re"), release);
  std::string text;
  std::array<char, 4096> buffer{};
  for (size_t count = buffer.size(); file && count == buffer.size();) {
    count = std::fread(buffer.data(), 1, buffer.size(), file.get());
    text.append(buffer.data(), count);
  }
  return text;
}

std::string_view KernelField(std::string_view text, std::string_view name) {
  for (const std::string_view line : SplitAny(text, "\n")) {
    if (!line.starts_with(name) || line.find(':') != name.size()) continue;
    return TrimSpace(line.substr(name.size() + 1));
  }
  return {};
}

std::vector<std::string> ChildProcesses(const std::string& folder) {
  std::vector<std::string> children;
  // A child is listed under the thread that started it.
  ForEachEntry((folder + "/task").c_str(), [&](const dirent& thread) {
    const std::string ids =
        ReadKernelFile(folder + "/task/" + thread.d_name + "/children");
    for (const std::string_view id : SplitAny(ids, " \n")) {
      children.emplace_back(id);
    }
  });
  return children;
}

}  // namespace pipeline::internal
