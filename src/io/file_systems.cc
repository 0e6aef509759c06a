#include "src/io/file_systems.h"

#include <utility>

#include "pipeline/stores.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/url.h"
#include "src/io/hub/hub_url.h"
#include "src/io/io_threads.h"

namespace pipeline {
namespace internal {
namespace {

using FileSystemPtr = std::shared_ptr<FileSystem>;

// Under ProcessMutex(). A forked child keeps them.
struct Registry {
  std::map<std::string, FileSystemPtr> by_prefix;
  FileSystemPtr http;
  FileSystemPtr s3;
  FileSystemPtr hub;
  FileSystemPtr fallback;
};

Registry& TheRegistry() {
  static auto& registry = *new Registry;
  return registry;
}

void CheckSize(const FileInfo& file) {
  if (file.size >= 0) return;
  FailArgument("The file system says that {} has {} bytes.", Quote(file.name),
               file.size);
}

std::vector<std::optional<FileInfo>> StatEach(std::vector<std::string> urls) {
  constexpr size_t kAtOnce = 96;
  struct Work {
    std::vector<std::string> urls;
    std::vector<FileSystemPtr> systems;
    std::vector<std::optional<FileInfo>> files;
  };
  const auto work = std::make_shared<Work>();
  for (const std::string& url : urls) {
    work->systems.push_back(FileSystemFor(url));
  }
  work->files.resize(urls.size());
  work->urls = std::move(urls);
  RunAllOnIoThreads(work->urls.size(), kAtOnce,
                    [work](size_t i, const std::stop_token& stop) {
                      std::optional<FileInfo>& file = work->files[i];
                      file = work->systems[i]->Stat(work->urls[i], stop);
                      if (!file) return;
                      file->name = work->urls[i];
                      CheckSize(*file);
                    });
  return std::move(work->files);
}

}  // namespace

FileSystemPtr FileSystemFor(const std::string& url) {
  // A prefix that names a repository on the Hub serves all its revisions.
  const std::optional<HubUrl> hub_url = HubUrl::Parse(url);
  const std::string unpinned = hub_url ? hub_url->At("") : "";
  std::unique_lock lock(ProcessMutex());
  Registry& registry = TheRegistry();
  // Of prefixes of one name, the longest sorts last.
  FileSystemPtr chosen;
  for (const auto& [prefix, file_system] : registry.by_prefix) {
    if (url.starts_with(prefix) || unpinned.starts_with(prefix))
      chosen = file_system;
  }
  if (chosen) return chosen;
  const bool http = IsHttp(url);
  const bool hub = IsHubUrl(url);
  if (!http && !hub && !EqualsLowered(url.substr(0, 5), "s3://")) {
    if (registry.fallback) return registry.fallback;
    Fail(Code::kUnimplemented,
         "{} cannot be read: no file system is registered for {}. Those for "
         "http://, https://, s3:// and hf:// are built in.",
         Quote(url), url.substr(0, url.find("://") + 3));
  }
  FileSystemPtr& store = hub ? registry.hub : registry.s3;
  FileSystemPtr& slot = http ? registry.http : store;
  if (slot) return slot;
  lock.unlock();
  FileSystemPtr made;
  if (http) {
    made = HttpFileSystem();
  } else {
    made = hub ? HubFileSystem() : S3FileSystem();
  }
  lock.lock();
  return slot = std::move(made);
}

void CheckScheme(const std::string& url) {
  const FileSystemPtr system = FileSystemFor(url);
  std::unique_lock lock(ProcessMutex());
  if (system != TheRegistry().fallback) return;
  lock.unlock();
  StatEach({url.substr(0, url.find("://") + 3)});
}

std::optional<FileInfo> StatUrl(const std::string& url) {
  return StatEach({url})[0];
}

void ForgetEnvironment() {
  const std::lock_guard lock(ProcessMutex());
  TheRegistry().http.reset();
  TheRegistry().s3.reset();
  TheRegistry().hub.reset();
}

std::vector<std::optional<FileInfo>> StatUrls(std::vector<std::string> urls) {
  ForgetEnvironment();
  return StatEach(std::move(urls));
}

std::vector<FileInfo> ListUrls(const std::string& prefix, bool recursive) {
  ForgetEnvironment();
  const auto files = std::make_shared<std::vector<FileInfo>>();
  RunAllOnIoThreads(1, 1,
                    [=, system = FileSystemFor(prefix)](
                        size_t /*index*/, const std::stop_token& stop) {
                      *files = system->List(prefix, recursive, stop);
                    });
  for (const FileInfo& file : *files) {
    CheckSize(file);
    if (!IsRemote(file.name)) {
      FailArgument("The listing of {} holds {}, which is not a whole URL.",
                   Quote(prefix), Quote(file.name));
    }
  }
  return std::move(*files);
}

void ReadFully(FileSystem& file_system, const FileInfo& file, int64_t offset,
               std::span<char> out, const std::stop_token& stop) {
  while (!out.empty()) {
    if (stop.stop_requested()) Fail(Code::kCancelled, "Reading was stopped.");
    const size_t count = file_system.Read(file, offset, out, stop);
    if (count == 0 || count > out.size()) {
      Fail(Code::kFailedPrecondition,
           "{} had {} bytes, but asking for {} at byte {} gave {}.",
           Quote(file.name), file.size, out.size(), offset, count);
    }
    offset += static_cast<int64_t>(count);
    out = out.subspan(count);
  }
}

void FailMissingFile(const std::string& url, std::string_view context) {
  const bool glob =
      IsHttp(url) && RedactUrl(url).find('*') != std::string::npos;
  const char* advice = "";
  if (glob) {
    advice =
        " HTTP cannot list files, so in place of a glob give name@N, a range "
        "such as {000..127}, or a list.";
  } else if (!IsRemote(url) &&
             (url.starts_with("http:/") || url.starts_with("https:/") ||
              url.starts_with("s3:/") || url.starts_with("hf:/"))) {
    advice =
        " A URL needs two slashes, which a path type joins into one. Give it "
        "as a string.";
  }
  Fail(Code::kNotFound, "There is no file {}{}.{}", Quote(url), context,
       advice);
}

}  // namespace internal

std::vector<FileInfo> FileSystem::List(const std::string& prefix,
                                       bool /*recursive*/,
                                       const std::stop_token& /*stop*/) {
  internal::Fail(Code::kUnimplemented,
                 "The file system of {} cannot list files, as a glob needs.",
                 internal::Quote(prefix));
}

void RegisterFileSystem(const std::string& prefix,
                        std::shared_ptr<FileSystem> file_system) {
  // Without the slash, one host's headers would also go to every host whose
  // name begins with its own.
  if (!internal::IsRemote(prefix) || !prefix.ends_with('/')) {
    internal::FailArgument(
        "The prefix is {}, but must begin with a scheme and end in a slash, as "
        "'gs://' and 'https://example.org/' do.",
        internal::Quote(prefix));
  }
  const auto hub_url = internal::HubUrl::Parse(prefix);
  if (hub_url && !hub_url->revision.empty() &&
      std::dynamic_pointer_cast<internal::CommitFinder>(file_system)) {
    internal::FailArgument(
        "The prefix is {}, but the Hub's settings are for all revisions. Write "
        "{}.",
        internal::Quote(prefix), internal::Quote(hub_url->At("")));
  }
  const std::lock_guard lock(internal::ProcessMutex());
  auto& by_prefix = internal::TheRegistry().by_prefix;
  // The old one is destroyed after the lock is released.
  by_prefix[prefix].swap(file_system);
  if (!by_prefix[prefix]) by_prefix.erase(prefix);
}

void SetFallbackFileSystem(std::shared_ptr<FileSystem> file_system) {
  const std::lock_guard lock(internal::ProcessMutex());
  internal::TheRegistry().fallback.swap(file_system);
}

}  // namespace pipeline
