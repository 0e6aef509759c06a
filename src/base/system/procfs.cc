#include "src/base/system/procfs.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>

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

std::vector<std::string_view> KernelWords(std::string_view text,
                                          std::string_view separators) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t size = std::min(text.find_first_of(separators), text.size());
    if (size > 0) words.push_back(text.substr(0, size));
    text.remove_prefix(std::min(size + 1, text.size()));
  }
  return words;
}

std::optional<int64_t> KernelNumber(std::string_view text) {
  int64_t number = 0;
  const auto read =
      std::from_chars(text.data(), text.data() + text.size(), number);
  return read.ec == std::errc() ? std::optional(number) : std::nullopt;
}

std::string_view KernelField(std::string_view text, std::string_view name) {
  for (const std::string_view line : KernelWords(text, "\n")) {
    if (!line.starts_with(name) || line.find(':') != name.size()) continue;
    const size_t start = line.find_first_not_of(" \t", name.size() + 1);
    return line.substr(std::min(start, line.size()));
  }
  return {};
}

std::vector<std::string> ChildProcesses(const std::string& folder) {
  std::vector<std::string> children;
  // A child is listed under the thread that started it.
  ForEachEntry((folder + "/task").c_str(), [&](const dirent& thread) {
    const std::string ids =
        ReadKernelFile(folder + "/task/" + thread.d_name + "/children");
    for (const std::string_view id : KernelWords(ids, " \n")) {
      children.emplace_back(id);
    }
  });
  return children;
}

}  // namespace pipeline::internal
