#include "src/remote/settings.h"

#include "pipeline/filespec.h"
#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/base/url.h"

namespace pipeline::internal {
namespace {

// libcurl would take what comes next, such as a bucket's name, for the host.
bool LacksHost(std::string_view url) {
  url.remove_prefix(url.find("://") + 3);
  return url.empty() || url[0] == '/' || url[0] == ':';
}

}  // namespace

std::string FirstGiven(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

std::string ExpandHome(const std::string& path) {
  return path.starts_with("~/") ? GetEnv("HOME") + path.substr(1) : path;
}

std::string CheckEndpoint(std::string_view whose, std::string endpoint) {
  if (!IsHttp(endpoint) || LacksHost(endpoint) ||
      RedactUrl(endpoint) != endpoint) {
    FailArgument(
        "{} endpoint is {}, but must begin with http:// or https:// and a "
        "host, and have no password or query.",
        whose, Quote(endpoint));
  }
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

}  // namespace pipeline::internal
