#include "src/sharding/url_lookup.h"

#include "pipeline/error.h"
#include "src/base/url.h"
#include "src/io/file_systems.h"
#include "src/sharding/glob.h"

namespace pipeline::internal {
namespace {

bool IsRefusal(const Error& error) {
  return error.code() != Code::kUnavailable && error.code() != Code::kCancelled;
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

}  // namespace pipeline::internal
