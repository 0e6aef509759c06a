#include "src/remote/answer.h"

#include "src/core/ascii.h"
#include "src/core/fail.h"
#include "src/core/url.h"
#include "src/remote/text.h"

namespace pipeline::internal {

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

}  // namespace pipeline::internal
