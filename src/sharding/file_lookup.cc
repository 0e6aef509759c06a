#include "src/sharding/file_lookup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "pipeline/error.h"
#include "src/base/url.h"
#include "src/io/descriptor.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"
#include "src/io/io_threads.h"
#include "src/sharding/glob.h"

namespace pipeline::internal {
namespace {

bool IsRefusal(const Error& error) {
  return error.code() != Code::kUnavailable && error.code() != Code::kCancelled;
}

// The first `skipped` bytes of each name lead to `folder`.
void ExamineBelow(int folder, size_t skipped, std::span<FileInfo> files) {
  for (FileInfo& file : files) {
    struct stat info {};
    if (file.name.size() < PATH_MAX &&
        fstatat(folder, file.name.c_str() + skipped, &info, 0) == 0 &&
        S_ISREG(info.st_mode)) {
      file.size = info.st_size;
      file.version = VersionOf(info);
    }
  }
}

// Resolving a path costs more than the stat itself, so the files of one folder
// share a descriptor of it.
void ExamineByFolder(std::span<FileInfo> files) {
  constexpr size_t kMinSharing = 4;
  while (!files.empty()) {
    const std::string folder(FolderPart(files[0].name));
    size_t count = 1;
    while (count < files.size() && FolderPart(files[count].name) == folder)
      ++count;
    const std::span<FileInfo> neighbours = files.first(count);
    files = files.subspan(count);
    if (IsRemote(folder)) continue;
    if (count < kMinSharing || folder.empty()) {
      ExamineBelow(AT_FDCWD, 0, neighbours);
      continue;
    }
    const Descriptor opened(open(folder.c_str(), O_PATH | O_CLOEXEC));
    if (opened.get() >= 0)
      ExamineBelow(opened.get(), folder.size(), neighbours);
  }
}

}  // namespace

void UrlLookup::AskAbout(std::vector<std::string> urls) {
  std::erase_if(
      urls, [this](const std::string& url) { return known_.contains(url); });
  if (urls.empty()) return;
  const std::vector<std::optional<FileInfo>> files = StatUrls(urls);
  for (size_t i = 0; i < urls.size(); ++i) known_[urls[i]] = files[i];
}

void UrlLookup::TryListing(const std::string& pattern) {
  if (IsHttp(pattern)) return;
  try {
    Glob(pattern);
  } catch (const Error& error) {
    if (!IsRefusal(error)) throw;
  }
}

std::vector<FileInfo> UrlLookup::Glob(const std::string& pattern) {
  std::vector<FileInfo> files = GlobUrls(pattern, Dots::kHidden);
  for (const FileInfo& file : files) known_[file.name] = file;
  return files;
}

std::optional<FileInfo> UrlLookup::Find(const std::string& url,
                                        bool maybe_pattern) {
  try {
    AskAbout({url});
  } catch (const Error& error) {
    if (!maybe_pattern || !IsRefusal(error)) throw;
  }
  return known_[url];
}

std::vector<FileInfo> FindRegularFiles(std::vector<std::string> names) {
  static constexpr size_t kPerTask = 1024;
  // More than there may be cores: on a network file system they mostly wait.
  constexpr size_t kWidth = 8;
  const auto files = std::make_shared<std::vector<FileInfo>>();
  files->reserve(names.size());
  for (std::string& name : names)
    files->push_back({std::move(name), kUnknownSize});
  if (files->size() <= kPerTask) {
    ExamineByFolder(*files);
  } else {
    RunAllOnIoThreads(
        (files->size() + kPerTask - 1) / kPerTask, kWidth,
        [files](size_t task, const std::stop_token& /*stop*/) {
          const auto rest = std::span(*files).subspan(task * kPerTask);
          ExamineByFolder(rest.first(std::min(kPerTask, rest.size())));
        });
  }
  return std::move(*files);
}

}  // namespace pipeline::internal
