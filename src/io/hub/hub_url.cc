#include "src/io/hub/hub_url.h"

#include <memory>
#include <utility>

#include "pipeline/stores.h"
#include "src/base/ascii.h"
#include "src/base/parse.h"
#include "src/io/file_systems.h"
#include "src/io/io_threads.h"

namespace pipeline {
namespace internal {
namespace {

constexpr std::string_view kHubScheme = "hf://";

bool IsHubName(std::string_view name) {
  return !name.empty() && name[0] != '.' && PercentEncode(name) == name;
}

// Takes the revision from the front of `rest`. The Hub's own refs need no
// escapes for their slashes.
std::string TakeRevision(std::string_view& rest) {
  std::string revision;
  for (const std::string_view ref : {"refs/convert/", "refs/pr/"}) {
    if (revision.empty() && rest.starts_with(ref)) revision = ref;
  }
  rest.remove_prefix(revision.size());
  return revision + PercentDecode(TakeUntil(rest, '/'));
}

}  // namespace

bool IsHubUrl(std::string_view url) {
  return EqualsLowered(url.substr(0, kHubScheme.size()), kHubScheme);
}

bool IsCommit(std::string_view revision) {
  constexpr size_t kDigits = 40;
  return revision.size() == kDigits &&
         revision.find_first_not_of("0123456789abcdef") == revision.npos;
}

std::optional<HubUrl> HubUrl::Parse(std::string_view url) {
  if (!IsHubUrl(url)) return std::nullopt;
  std::string_view rest = url.substr(kHubScheme.size());
  HubUrl parsed;
  std::string_view owner = TakeUntil(rest, '/');
  if (owner == "buckets") return std::nullopt;
  parsed.kind = "models";
  if (owner == "datasets" || owner == "models" || owner == "spaces") {
    parsed.kind = std::exchange(owner, TakeUntil(rest, '/'));
  }
  const std::string_view name = rest.substr(0, rest.find_first_of("@/"));
  if (!IsHubName(owner) || !IsHubName(name)) return std::nullopt;
  parsed.id.append(owner).append("/").append(name);
  rest.remove_prefix(name.size());
  parsed.repository = url.substr(0, url.size() - rest.size());
  const bool has_revision = rest.starts_with('@');
  if (!rest.empty()) rest.remove_prefix(1);
  if (has_revision) {
    parsed.revision = TakeRevision(rest);
    if (parsed.revision.empty() || parsed.revision[0] == '.' ||
        parsed.revision.find('{') != std::string::npos)
      return std::nullopt;
  }
  parsed.path = rest;
  return parsed;
}

std::string HubUrl::At(std::string_view other_revision) const {
  std::string url = repository;
  if (!other_revision.empty())
    url.append("@").append(PercentEncode(other_revision));
  return url.append("/").append(path);
}

std::string PinnedCommit(std::string_view url) {
  const std::optional<HubUrl> parsed = HubUrl::Parse(url);
  return parsed && IsCommit(parsed->revision) ? parsed->revision : "";
}

std::string RevisionPins::Pin(std::string spec) {
  const std::optional<HubUrl> url = HubUrl::Parse(spec);
  if (!url) return spec;
  if (IsCommit(url->revision)) return url->At(url->revision);
  std::string& commit = commits_[url->repository + "@" + url->revision];
  if (commit.empty()) {
    ForgetEnvironment();
    const auto finder =
        std::dynamic_pointer_cast<CommitFinder>(FileSystemFor(spec));
    if (!finder) return spec;  // The user's own file system serves it.
    const auto found = std::make_shared<std::string>();
    RunAllOnIoThreads(1, 1,
                      [finder, found, wanted = *url](
                          size_t /*index*/, const std::stop_token& stop) {
                        *found = finder->FindCommit(wanted, stop);
                      });
    commit = *found;
  }
  return url->At(commit);
}

}  // namespace internal

std::vector<std::string> PinRevisions(std::vector<std::string> specs) {
  internal::RevisionPins pins;
  for (std::string& spec : specs) spec = pins.Pin(std::move(spec));
  return specs;
}

}  // namespace pipeline
