#include "src/base/url.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "pipeline/filespec.h"
#include "src/base/ascii.h"

namespace pipeline {
namespace internal {
namespace {

bool IsSchemeCharacter(char c) {
  return IsAsciiAlnum(c) || c == '+' || c == '-' || c == '.';
}

bool BeginsInAnyCase(std::string_view url, std::string_view start) {
  return EqualsLowered(url.substr(0, start.size()), start);
}

// Returns where the credentials end if the password holds an unescaped '/', '?'
// or '#', and otherwise 0. The sign of that is a port that is not a number.
size_t EndOfLoosePassword(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const size_t colon = authority.find(':');
  if (colon >= authority.size() || authority.find('@') < authority.size() ||
      authority.starts_with('[') ||
      authority.find_first_not_of("0123456789", colon + 1) >=
          authority.size()) {
    return 0;
  }
  return rest.find('@') + 1;
}

}  // namespace

bool IsRemote(std::string_view path) {
  const size_t size =
      std::find_if_not(path.begin(), path.end(), IsSchemeCharacter) -
      path.begin();
  return size > 0 && path[0] != '.' && path.substr(size).starts_with("://");
}

bool IsHttp(std::string_view path) {
  return BeginsInAnyCase(path, "http://") || BeginsInAnyCase(path, "https://");
}

size_t QueryStart(std::string_view url) {
  if (IsHttp(url)) return std::min(url.find_first_of("?#"), url.size());
  if (!IsRemote(url) || BeginsInAnyCase(url, "s3://")) return url.size();
  // A user's scheme may have signed URLs too.
  const size_t mark = url.find('?');
  const size_t next = url.find_first_of("=/", mark);
  return next < url.size() && url[next] == '=' ? mark : url.size();
}

std::string WithoutSignature(std::string_view url) {
  std::vector<std::string_view> parts;
  std::string lasting = RedactUrl(url);
  for (url.remove_prefix(QueryStart(url)); !url.empty();) {
    parts.push_back(url.substr(0, url.find('&', 1)).substr(1));
    url.remove_prefix(parts.back().size() + 1);
  }
  // Drops these parameters only if the first, the signature, is present. In
  // other URLs, a name such as "st" may select the file.
  const auto drop = [&parts](std::initializer_list<std::string_view> names) {
    const auto has = [](std::string_view name) {
      return
          [name](std::string_view part) { return BeginsInAnyCase(part, name); };
    };
    if (std::none_of(parts.begin(), parts.end(), has(*names.begin()))) return;
    for (const std::string_view name : names) std::erase_if(parts, has(name));
  };
  // S3 and Google Cloud Storage, their older forms and CloudFront, and Azure.
  drop({"x-amz-signature=", "x-amz-"});
  drop({"x-goog-signature=", "x-goog-"});
  drop({"signature=", "expires=", "policy=", "key-pair-id=", "awsaccesskeyid=",
        "googleaccessid=", "x-amz-security-token="});
  drop({"sig=", "se=", "st=", "skt=", "ske=", "sv=", "sp="});
  for (const std::string_view part : parts) lasting.append("&").append(part);
  return lasting;
}

std::string RedactUrlsIn(std::string_view text) {
  std::string clean;
  for (size_t at = text.find("://"); at < text.size(); at = text.find("://")) {
    size_t begin = at;
    while (begin > 0 && IsSchemeCharacter(text[begin - 1])) --begin;
    const size_t end =
        std::min(text.find_first_of(" \t\r\n\"'`<>", at), text.size());
    clean += text.substr(0, begin);
    clean += RedactUrl(text.substr(begin, end - begin));
    text.remove_prefix(end);
  }
  return clean.append(text);
}

}  // namespace internal

std::string RedactUrl(std::string_view name) {
  if (!internal::IsRemote(name)) {
    // pathlib and the like turn "https://host" into "https:/host".
    const size_t slash = name.find(":/") + 1;
    if (slash == 0) return std::string(name);
    const std::string whole = std::string(name).insert(slash, 1, '/');
    return internal::IsHttp(whole) ? RedactUrl(whole).erase(slash, 1)
                                   : std::string(name);
  }
  std::string url(name);
  const size_t host = url.find("://") + 3;
  if (internal::IsHttp(url) || internal::BeginsInAnyCase(url, "s3://")) {
    url.erase(host, internal::EndOfLoosePassword(name.substr(host)));
  }
  url.resize(internal::QueryStart(url));
  const std::string_view authority =
      std::string_view{url}.substr(host, url.find('/', host) - host);
  const size_t at = authority.rfind('@');
  // Elsewhere, "scheme://name@16" names shards.
  if (at < authority.size() &&
      (internal::IsHttp(url) || authority.find(':') < at)) {
    url.erase(host, at + 1);
  }
  return url;
}

}  // namespace pipeline
