// What a response's headers say about the file that its body is from, and about
// how long to wait before the next request.

#ifndef PIPELINE_REMOTE_RESPONSE_H_
#define PIPELINE_REMOTE_RESPONSE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/filespec.h"
#include "src/remote/loop.h"

namespace pipeline::internal {

inline constexpr int kRangeNotSatisfiable = 416;

// Adds a header. A status line resets the response.
void AddHeaderLine(std::string_view line, HttpResponse& response);

struct BodyRange {
  // Whether it answers with a range, which some servers do with status 200.
  bool partial = false;
  // Where the body lies in the file, and the file's size.
  std::optional<int64_t> first{};
  std::optional<int64_t> last{};
  std::optional<int64_t> size{};
};

BodyRange RangeOf(const HttpResponse& response);
// Nothing if only the end of the body will tell.
std::optional<int64_t> BodyLength(const HttpResponse& response);
// An ETag without its quotes and "W/", in which listings and headers differ.
std::string BareETag(std::string_view tag);
// Identifies the file's contents, by its ETag or date. Empty if it has neither.
std::string VersionOf(std::string_view url, const HttpResponse& response);

// True unless both have a version, and those differ.
bool HasVersion(const FileInfo& file, const HttpResponse& response);

// Google Cloud Storage and others decompress an object that was stored with
// `Content-Encoding: gzip`, and ignore ranges, unless gzip is accepted. But
// where it is accepted, web servers compress. These tell when to ask again the
// other way. `file.size` is negative if it is unknown.
bool WasDecompressed(const FileInfo& file, const HttpResponse& response);
bool WasCompressedInTransit(const FileInfo& file, const HttpResponse& response);

// These throw FailedPrecondition, since skip_errors would pass over a DataLoss.
[[noreturn]] void FailChanged(std::string_view url, std::string_view how);
void CheckUnchanged(const FileInfo& file, const HttpResponse& response);

// From `Retry-After`, which holds seconds or a date. 0 if it asks for no wait.
double RetryAfterSeconds(const HttpResponse& response);

// From `RateLimit`, such as `"resolvers";r=0;t=55`: the time until each quota
// that is used up starts anew. Nothing if none is used up.
std::optional<double> RateLimitSeconds(const HttpResponse& response);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_RESPONSE_H_
