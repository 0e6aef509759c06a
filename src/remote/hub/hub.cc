// The Hugging Face Hub is HTTP with a token, revisions and listings. It allows
// few requests, so a process lists each folder of a commit once, takes sizes
// from there, and resolves a file only when that is read.

#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "pipeline/stores.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/system/process.h"
#include "src/io/hub/hub_url.h"
#include "src/remote/http_store.h"
#include "src/remote/hub/hub_api.h"
#include "src/remote/hub/hub_settings.h"
#include "src/remote/shared_work.h"

namespace pipeline {
namespace internal {
namespace {

using HubListingPtr = std::shared_ptr<const HubListing>;

// The listings that this process has made. A commit's never changes.
class HubListings {
 public:
  HubListingPtr Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? nullptr : found->second;
  }

  // Whether the next Add() will drop them all.
  bool IsFull() {
    const std::lock_guard lock(mutex_);
    return entries_ > kMaxEntries;
  }

  void Add(const std::string& key, HubListingPtr listing) {
    const std::lock_guard lock(mutex_);
    if (entries_ > kMaxEntries) {
      by_key_.clear();
      entries_ = 0;
    }
    entries_ += 1 + listing->size();
    by_key_[key] = std::move(listing);
  }

 private:
  static constexpr size_t kMaxEntries = 200'000;  // Some 50 MB.

  std::mutex mutex_;
  std::map<std::string, HubListingPtr> by_key_;
  size_t entries_ = 0;
};

HubUrl RequireHubUrl(const std::string& url) {
  if (const std::optional<HubUrl> parsed = HubUrl::Parse(url)) return *parsed;
  Fail(Code::kNotFound,
       "{} names no repository on the Hub. Write hf://datasets/OWNER/NAME/PATH "
       "or hf://datasets/OWNER/NAME@REVISION/PATH, with wildcards only in the "
       "path.",
       Quote(url));
}

std::string EscapedRevision(const HubUrl& url) {
  return url.revision.empty() ? "main" : PercentEncode(url.revision);
}

class HubStore : public HttpStore, public CommitFinder {
 public:
  explicit HubStore(HubSettings settings)
      : HttpStore(settings.http),
        settings_(std::move(settings)),
        token_(settings_.token) {}

  std::string FindCommit(const HubUrl& url,
                         const std::stop_token& stop) override {
    if (IsCommit(url.revision)) return url.revision;
    const std::string name = url.At(url.revision);
    const ApiPage page =
        Ask(name, ApiUrl(url, "revision").append("?expand=sha"), stop);
    return ParseHubCommit(page.json, name);
  }

  std::optional<FileInfo> Stat(const std::string& name,
                               const std::stop_token& stop) override {
    const HubUrl url = RequireHubUrl(name);
    if (url.path.empty() || url.path.ends_with('/')) return std::nullopt;
    // A branch may move, so its listing could not be kept. And among more files
    // than can be kept, folders would be listed again and again.
    if (!IsCommit(url.revision) || PerProcess<HubListings>().IsFull())
      return HttpStore::Stat(name, stop);
    const HubListingPtr listing = ListIfThere(url, false, stop);
    const auto found = listing->find(url.path);
    if (found == listing->end() || found->second.is_folder) return std::nullopt;
    return FileInfo{name, found->second.size, found->second.hash};
  }

  std::vector<FileInfo> List(const std::string& prefix, bool recursive,
                             const std::stop_token& stop) override {
    HubUrl url = RequireHubUrl(prefix);
    if (!prefix.ends_with("/" + url.path)) {
      FailArgument("{} has a wildcard in the repository's name or revision.",
                   Quote(prefix));
    }
    const std::string root = prefix.substr(0, prefix.size() - url.path.size());
    const bool pinned = IsCommit(url.revision);
    url.revision = FindCommit(url, stop);
    const HubListingPtr listing = ListIfThere(url, recursive, stop);
    std::vector<FileInfo> files;
    for (auto at = listing->lower_bound(url.path);
         at != listing->end() && at->first.starts_with(url.path); ++at) {
      const auto& [path, entry] = *at;
      if (entry.is_folder) continue;
      files.push_back(
          {root + path, entry.size, pinned ? entry.hash : "@" + url.revision});
    }
    return files;
  }

  size_t Read(const FileInfo& file, int64_t offset, std::span<char> out,
              const std::stop_token& stop) override {
    const HubUrl url = RequireHubUrl(file.name);
    // List() gives the files of a branch their commit as a version.
    const std::string revision =
        file.version.starts_with('@') ? file.version.substr(1) : url.revision;
    if (!IsCommit(revision)) return HttpStore::Read(file, offset, out, stop);
    // With no version, since the ETag is another hash than the listing's.
    return HttpStore::Read({url.At(revision), file.size}, offset, out, stop);
  }

 private:
  struct ApiPage {
    std::string json;
    std::string links;
  };

  // Lists the folder in which the URL's path ends. It looks in those above
  // first, so all questions about folders that do not exist share their answer.
  HubListingPtr ListIfThere(const HubUrl& url, bool recursive,
                            const std::stop_token& stop) {
    std::string folder;
    for (size_t slash = url.path.find('/'); slash != std::string::npos;
         slash = url.path.find('/', slash + 1)) {
      const HubListingPtr above = ListOnce(url, folder, false, stop);
      folder = url.path.substr(0, slash);
      const auto found = above->find(folder);
      if (found == above->end() || !found->second.is_folder)
        return std::make_shared<const HubListing>();
    }
    return ListOnce(url, folder, recursive, stop);
  }

  HubListingPtr ListOnce(const HubUrl& url, const std::string& folder,
                         bool recursive, const std::stop_token& stop) {
    std::string tree = ApiUrl(url, "tree");
    if (!folder.empty()) tree.append("/").append(PercentEncode(folder));
    const std::string query = recursive ? "?recursive=true" : "";
    const std::string key = fmt::format("{}{}\n{}", tree, query, Token());
    auto& listings = PerProcess<HubListings>();
    HubListingPtr listing = listings.Find(key);
    while (!listing) {
      DoOrAwait(key, stop, [&] {
        listing = listings.Find(key);
        if (listing) return;
        listing = ListPages(url.At(url.revision), tree, query, stop);
        listings.Add(key, listing);
      });
      if (!listing) listing = listings.Find(key);
    }
    return listing;
  }

  HubListingPtr ListPages(const std::string& name, const std::string& tree,
                          std::string query, const std::stop_token& stop) {
    const auto listing = std::make_shared<HubListing>();
    std::set<std::string> asked;
    do {
      if (!asked.insert(query).second) FailHubAnswer(name, "repeats its pages");
      const ApiPage page = Ask(name, tree + query, stop);
      ParseHubListing(page.json, name, *listing);
      query = NextPageQuery(page.links, name);
    } while (!query.empty());
    return listing;
  }

  std::string ApiUrl(const HubUrl& url, std::string_view what) const {
    return fmt::format("{}/api/{}/{}/{}/{}", settings_.endpoint, url.kind,
                       url.id, what, EscapedRevision(url));
  }

  ApiPage Ask(const std::string& name, const std::string& address,
              const std::stop_token& stop) {
    constexpr size_t kMaxBytes = size_t{64} << 20;
    Backoff backoff = MakeBackoff(name, true);
    std::string json;
    const HttpResponse response = Get(
        name,
        [&] {
          json.clear();
          return Authorized(name, address);
        },
        [&](const HttpResponse& /*response*/, std::string_view bytes) {
          return json.append(bytes).size() < kMaxBytes;
        },
        backoff, stop);
    if (!response.ok() || response.failure) Refuse(name, response);
    return {std::move(json), std::string(response.Header("link"))};
  }

  HttpRequest RequestFor(const std::string& name) override {
    const HubUrl url = RequireHubUrl(name);
    return Authorized(
        name, fmt::format("{}/{}{}/resolve/{}/{}", settings_.endpoint,
                          url.kind == "models" ? "" : url.kind + "/", url.id,
                          EscapedRevision(url), PercentEncode(url.path, "/")));
  }

  HttpRequest Authorized(const std::string& name, std::string address) const {
    if (settings_.offline) {
      Fail(Code::kFailedPrecondition,
           "{} cannot be read while HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is "
           "set. Unset it, or read a local copy.",
           Quote(name));
    }
    return {.url = std::move(address), .secrets = Secrets()};
  }

  std::string Token() const {
    const std::lock_guard lock(ProcessMutex());
    return token_;
  }

  HttpSecrets Secrets() const {
    const std::string token = Token();
    if (token.empty()) return {};
    return {.headers = {"Authorization: Bearer " + token}};
  }

  // A login may have renewed the token in its file.
  bool Recover(const std::string& /*url*/, const HttpRequest& sent,
               const HttpResponse& response) override {
    if (response.status != 401 || settings_.token_file.empty()) return false;
    if (std::string token = ReadHubToken(settings_.token_file);
        !token.empty()) {
      const std::lock_guard lock(ProcessMutex());
      token_ = std::move(token);
    }
    return Secrets() != sent.secrets;
  }

  std::string Advice(const HttpResponse& response) const override {
    const std::string_view code = response.Header("x-error-code");
    if (code == "RevisionNotFound") return "There is no such revision.";
    std::string advice;
    if (code == "GatedRepo") {
      advice = "The repository is gated: ask for access on its page.";
    } else if (code == "RepoNotFound" || response.status == 401) {
      advice = "There is no such repository, or it is private.";
    } else {
      return "";
    }
    return advice + (Token().empty()
                         ? " No token was sent: set HF_TOKEN, or run `hf auth "
                           "login`."
                         : " Check that your token is valid, and may read it.");
  }

  const HubSettings settings_;
  // Under ProcessMutex(), since a forked child goes on using it.
  std::string token_;
};

}  // namespace
}  // namespace internal

std::shared_ptr<FileSystem> HubFileSystem(const HubOptions& options) {
  return std::make_shared<internal::HubStore>(
      internal::ResolveHubSettings(options));
}

}  // namespace pipeline
