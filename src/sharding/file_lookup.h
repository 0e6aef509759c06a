// Finds the sizes and versions of the many files that a spec stands for.

#ifndef PIPELINE_SHARDING_FILE_LOOKUP_H_
#define PIPELINE_SHARDING_FILE_LOOKUP_H_

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// Caches what is known of URLs while a spec is expanded, so that many are
// requested at once and none twice.
class UrlLookup {
 public:
  void AskAbout(std::vector<std::string> urls);
  // Learns from a listing, if the store allows one.
  void TryListing(const std::string& pattern);
  std::vector<FileInfo> Glob(const std::string& pattern);

  // With `maybe_pattern`, any refusal by the server counts as "no such file".
  std::optional<FileInfo> Find(const std::string& url, bool maybe_pattern);

 private:
  std::unordered_map<std::string, std::optional<FileInfo>> known_;
};

// One for each name, in order. What is not plainly a local regular file gets
// kUnknownSize, and is left to the caller to look into.
std::vector<FileInfo> FindRegularFiles(std::vector<std::string> names);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_FILE_LOOKUP_H_
