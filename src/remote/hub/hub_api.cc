#include "src/remote/hub/hub_api.h"

#include <simdjson.h>

#include <new>

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/io/hub/hub_url.h"

namespace pipeline::internal {
namespace {

template <typename Use>
void WithHubJson(const std::string& json, std::string_view url,
                 const Use& use) {
  try {
    simdjson::dom::parser parser;
    use(parser.parse(json.data(), json.size()).value());
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    FailHubAnswer(url, "is not the JSON that the Hub sends");
  }
}

}  // namespace

void FailHubAnswer(std::string_view url, std::string_view how) {
  Fail(Code::kFailedPrecondition,
       "The server's answer about {} {}. Check HF_ENDPOINT and any proxy.",
       Quote(url), how);
}

std::string ParseHubCommit(const std::string& json, std::string_view url) {
  std::string commit;
  WithHubJson(json, url, [&](simdjson::dom::element info) {
    commit = info["sha"].get_string().value();
  });
  if (!IsCommit(commit)) FailHubAnswer(url, "names no commit");
  return commit;
}

void ParseHubListing(const std::string& json, std::string_view url,
                     HubListing& listing) {
  WithHubJson(json, url, [&](simdjson::dom::element page) {
    for (const simdjson::dom::element item : page.get_array()) {
      HubEntry& entry = listing[std::string(item["path"].get_string().value())];
      entry.is_folder = item["type"].get_string().value() != "file";
      if (entry.is_folder) continue;
      entry.size = item["size"].get_int64().value();
      entry.hash = item["oid"].get_string().value();
    }
  });
}

std::string NextPageQuery(std::string_view links, std::string_view url) {
  TakeUntil(links, '<');
  while (!links.empty()) {
    const std::string_view target = TakeUntil(links, '>');
    std::string parameters(TakeUntil(links, '<'));
    std::erase(parameters, '"');
    if (parameters.find("rel=next") == std::string::npos) continue;
    const size_t query = target.find('?');
    if (query == target.npos) FailHubAnswer(url, "stops with no way to go on");
    return std::string(target.substr(query));
  }
  return "";
}

}  // namespace pipeline::internal
