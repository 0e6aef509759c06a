// Reads the answers of the Hub's API. A bad one is a FailedPrecondition that
// names `url`, the hf:// name that was asked about.

#ifndef PIPELINE_REMOTE_HUB_HUB_API_H_
#define PIPELINE_REMOTE_HUB_HUB_API_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace pipeline::internal {

struct HubEntry {
  bool is_folder = false;
  int64_t size = 0;
  std::string hash;  // Git's, of the contents.
};

// By the path from the repository's root.
using HubListing = std::map<std::string, HubEntry>;

std::string ParseHubCommit(const std::string& json, std::string_view url);
// Adds the entries of one page.
void ParseHubListing(const std::string& json, std::string_view url,
                     HubListing& listing);

// The query of the next page in a Link header, with its '?'. Empty after the
// last page. The link's host is dropped, since a mirror may give the Hub's own.
std::string NextPageQuery(std::string_view links, std::string_view url);

[[noreturn]] void FailHubAnswer(std::string_view url, std::string_view how);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_HUB_HUB_API_H_
