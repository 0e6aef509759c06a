#include "src/remote/response.h"

#include <algorithm>
#include <charconv>
#include <ctime>

#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/url.h"
#include "src/remote/libcurl.h"

namespace pipeline::internal {
namespace {

bool IsEncoded(const HttpResponse& response) {
  const std::string_view coding = response.Header("content-encoding");
  return !coding.empty() && !EqualsLowered(coding, "identity");
}

bool IsStoredAsGzip(const HttpResponse& response) {
  return EqualsLowered(response.Header("x-goog-stored-content-encoding"),
                       "gzip");
}

// Whether it has a range or the expected size. A transcoded body has neither.
bool LooksAsStored(const FileInfo& file, const HttpResponse& response) {
  const BodyRange range = RangeOf(response);
  return range.partial || range.size == file.size;
}

std::optional<time_t> ParseHttpDate(std::string_view text) {
  const time_t time = Curl().getdate(std::string(text).c_str(), nullptr);
  return time < 0 ? std::nullopt : std::optional(time);
}

}  // namespace

void AddHeaderLine(std::string_view line, HttpResponse& response) {
  constexpr size_t kMaxHeaders = 256;
  if (line.starts_with("HTTP/")) {
    const std::string_view status = TrimSpace(line.substr(line.find(' ') + 1));
    response = {};
    std::from_chars(status.begin(), status.end(), response.status);
  } else if (const size_t colon = line.find(':');
             colon < line.size() && response.headers.size() < kMaxHeaders) {
    response.headers[Lowered(line.substr(0, colon))] =
        TrimSpace(line.substr(colon + 1));
  }
}

std::optional<int64_t> BodyLength(const HttpResponse& response) {
  if (!response.Header("transfer-encoding").empty()) return std::nullopt;
  return ParseDigits(response.Header("content-length"));
}

BodyRange RangeOf(const HttpResponse& response) {
  constexpr int kPartialContent = 206;
  // "bytes 0-99/1000", where either part may be "*".
  std::string_view text = response.Header("content-range");
  text.remove_prefix(text.find_first_of(" =") + 1);
  const std::string_view span = text.substr(0, text.find('/'));
  const BodyRange range = {true, ParseDigits(span.substr(0, span.find('-'))),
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

std::string BareETag(std::string_view tag) {
  std::string bare(tag.substr(tag.starts_with("W/") ? 2 : 0));
  std::erase(bare, '"');
  return bare;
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
  if (IsEncoded(response)) {
    version += " " + Lowered(response.Header("content-encoding"));
  }
  return version;
}

bool HasVersion(const FileInfo& file, const HttpResponse& response) {
  const std::string version = VersionOf(file.name, response);
  return version.empty() || file.version.empty() || version == file.version;
}

bool WasDecompressed(const FileInfo& file, const HttpResponse& response) {
  if (IsEncoded(response)) return false;
  // A store lists the stored size, so its objects are always the stored bytes.
  if (!IsHttp(file.name)) {
    return IsStoredAsGzip(response) || !LooksAsStored(file, response);
  }
  // A URL such as a.jpg stands for the decompressed bytes.
  const std::string_view path =
      std::string_view{file.name}.substr(0, QueryStart(file.name));
  return IsStoredAsGzip(response) &&
         (path.ends_with(".gz") || path.ends_with(".tgz"));
}

bool WasCompressedInTransit(const FileInfo& file,
                            const HttpResponse& response) {
  return IsEncoded(response) && !IsStoredAsGzip(response) &&
         !LooksAsStored(file, response);
}

void FailChanged(std::string_view url, std::string_view how) {
  Fail(Code::kFailedPrecondition, "{} changed after it was first seen: {}.",
       Quote(url), how);
}

void CheckUnchanged(const FileInfo& file, const HttpResponse& response) {
  const std::optional<int64_t> size = RangeOf(response).size;
  if (size && file.size >= 0 && *size != file.size) {
    FailChanged(file.name,
                fmt::format("it had {} bytes, and has {}", file.size, *size));
  }
  if (!HasVersion(file, response)) {
    FailChanged(file.name, fmt::format("its version was {}, and is {}",
                                       Quote(file.version),
                                       Quote(VersionOf(file.name, response))));
  }
}

double RetryAfterSeconds(const HttpResponse& response) {
  const std::string_view text = response.Header("retry-after");
  if (const auto seconds = ParseDigits(text)) {
    return static_cast<double>(*seconds);
  }
  const std::optional<time_t> then = ParseHttpDate(text);
  if (!then) return 0;
  // By the server's clock, since this machine's may differ.
  const time_t now =
      ParseHttpDate(response.Header("date")).value_or(std::time(nullptr));
  return std::max(std::difftime(*then, now), 0.0);
}

std::optional<double> RateLimitSeconds(const HttpResponse& response) {
  std::optional<double> longest;
  for (std::string_view quotas = response.Header("ratelimit");
       !quotas.empty();) {
    std::optional<int64_t> remaining;
    std::optional<int64_t> reset;
    for (std::string_view quota = TakeUntil(quotas, ','); !quota.empty();) {
      std::string_view value = TakeUntil(quota, ';');
      const std::string_view name = TrimSpace(TakeUntil(value, '='));
      if (name == "r") remaining = ParseDigits(TrimSpace(value));
      if (name == "t") reset = ParseDigits(TrimSpace(value));
    }
    if (remaining != 0 || !reset) continue;
    longest = std::max(longest.value_or(0), static_cast<double>(*reset));
  }
  return longest;
}

}  // namespace pipeline::internal
