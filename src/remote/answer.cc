#include "src/remote/answer.h"

#include <algorithm>
#include <charconv>

#include "src/core/ascii.h"
#include "src/core/fail.h"
#include "src/core/url.h"
#include "src/remote/text.h"

namespace pipeline::internal {

void AddHeaderLine(std::string_view line, HttpResponse& response) {
  constexpr size_t kMostHeaders = 256;
  if (line.starts_with("HTTP/")) {
    const std::string_view status =
        WithoutSpace(line.substr(line.find(' ') + 1));
    response = {};
    std::from_chars(status.begin(), status.end(), response.status);
  } else if (const size_t colon = line.find(':');
             colon < line.size() && response.headers.size() < kMostHeaders) {
    response.headers[Lowered(line.substr(0, colon))] =
        WithoutSpace(line.substr(colon + 1));
  }
}

std::optional<int64_t> BodyLength(const HttpResponse& response) {
  if (!response.Header("transfer-encoding").empty()) return std::nullopt;
  return ParseDigits(response.Header("content-length"));
}

BodyExtent ExtentOf(const HttpResponse& response) {
  constexpr int kPartialContent = 206;
  // "bytes 0-99/1000", where either part may be "*".
  std::string_view text = response.Header("content-range");
  text.remove_prefix(text.find_first_of(" =") + 1);
  const std::string_view span = text.substr(0, text.find('/'));
  const BodyExtent range = {true, ParseDigits(span.substr(0, span.find('-'))),
                            ParseDigits(span.substr(span.find('-') + 1)),
                            ParseDigits(text.substr(text.find('/') + 1))};
  if (response.status == kPartialContent ||
      response.status == kRangeNotSatisfiable) {
    return range;
  }
  const std::optional<int64_t> length = BodyLength(response);
  if (range.first && range.last) {
    const int64_t steps = *range.last - *range.first;
    const bool all = range.size && steps == *range.size - 1;
    if (!all && (!length || *length - 1 == steps)) return range;
  }
  return {.first = 0, .size = length};
}

std::string VersionOf(std::string_view url, const HttpResponse& response) {
  const std::string_view tag = response.Header("etag");
  const std::string_view time = response.Header("last-modified");
  std::string version = BareETag(tag);
  if (version.empty()) version = time;
  // A store's listing gives only the tag, and it sends the bytes as stored.
  if (version.empty() || !IsHttp(url)) return version;
  // A weak tag may stay as it is when the bytes, or their coding, change.
  if (tag.starts_with("W/") && !time.empty()) version.append(" ").append(time);
  const std::string coding = Lowered(response.Header("content-encoding"));
  if (!coding.empty() && coding != "identity") version += " " + coding;
  return version;
}

void FailChanged(std::string_view url, std::string_view how) {
  Fail(Code::kFailedPrecondition, "{} changed after it was first seen: {}.",
       Quote(url), how);
}

void CheckUnchanged(const FileInfo& file, const HttpResponse& response) {
  const std::optional<int64_t> size = ExtentOf(response).size;
  const std::string version = VersionOf(file.name, response);
  if (size && file.size >= 0 && *size != file.size) {
    FailChanged(file.name,
                fmt::format("it had {} bytes, and has {}", file.size, *size));
  }
  if (!version.empty() && !file.version.empty() && version != file.version) {
    FailChanged(file.name, fmt::format("its version was {}, and is {}",
                                       Quote(file.version), Quote(version)));
  }
}

void AddListed(std::string_view page, const std::string& root,
               std::vector<FileInfo>& files) {
  const bool encoded = ElementText(page, "EncodingType") == "url";
  while (const auto object = NextElement(page, "Contents")) {
    std::string key = ElementText(*object, "Key");
    if (encoded) {
      std::replace(key.begin(), key.end(), '+', ' ');
      key = PercentDecode(key);
    }
    const auto size = ParseDigits(ElementText(*object, "Size"));
    if (key.empty() || !size) FailListing(root, "lacks a key or a size");
    files.push_back(
        {root + key, *size, BareETag(ElementText(*object, "ETag"))});
  }
}

void FailListing(std::string_view prefix, std::string_view fault) {
  Fail(Code::kFailedPrecondition, "The server's listing of {} {}.",
       Quote(prefix), fault);
}

}  // namespace pipeline::internal
