#include "src/core/url.h"

#include <strings.h>

#include <algorithm>
#include <array>

#include "pipeline/filespec.h"

namespace pipeline {
namespace internal {
namespace {

bool IsSchemeCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         (c >= '0' && c <= '9') || c == '+' || c == '-' || c == '.';
}

bool BeginsInAnyCase(std::string_view url, std::string_view start) {
  return url.size() >= start.size() &&
         strncasecmp(url.data(), start.data(), start.size()) == 0;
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
  // Of S3, CloudFront, Google Cloud Storage and Azure.
  constexpr std::array<std::string_view, 15> kSigning = {"x-amz-",
                                                         "x-goog-",
                                                         "signature=",
                                                         "expires=",
                                                         "policy=",
                                                         "key-pair-id=",
                                                         "awsaccesskeyid=",
                                                         "googleaccessid=",
                                                         "sig=",
                                                         "se=",
                                                         "st=",
                                                         "skt=",
                                                         "ske=",
                                                         "sv=",
                                                         "sp="};
  std::string lasting = RedactUrl(url);
  url.remove_prefix(QueryStart(url));
  while (!url.empty()) {
    const std::string_view part = url.substr(0, url.find('&', 1)).substr(1);
    url.remove_prefix(part.size() + 1);
    if (std::none_of(kSigning.begin(), kSigning.end(),
                     [&](std::string_view name) {
                       return BeginsInAnyCase(part, name);
                     })) {
      lasting.append("&").append(part);
    }
  }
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
  if (!internal::IsRemote(name)) return std::string(name);
  std::string url(name.substr(0, internal::QueryStart(name)));
  const size_t host = url.find("://") + 3;
  const std::string_view authority =
      std::string_view(url).substr(host, url.find('/', host) - host);
  const size_t at = authority.rfind('@');
  // Elsewhere, "scheme://name@16" names shards.
  if (at < authority.size() &&
      (internal::IsHttp(url) || authority.find(':') < at)) {
    url.erase(host, at + 1);
  }
  return url;
}

}  // namespace pipeline
