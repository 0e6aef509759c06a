// What a response's headers say about the file that its body is from, and what
// a page of S3's listing says about its files.

#ifndef PIPELINE_REMOTE_ANSWER_H_
#define PIPELINE_REMOTE_ANSWER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/filespec.h"
#include "src/remote/loop.h"

namespace pipeline::internal {

inline constexpr int kRangeNotSatisfiable = 416;

// A status line begins the response anew.
void AddHeaderLine(std::string_view line, HttpResponse& response);

struct BodyExtent {
  // Whether it answers with a range, which some servers do with status 200.
  bool partial = false;
  // Where the body lies in the file, and the file's size.
  std::optional<int64_t> first{};
  std::optional<int64_t> last{};
  std::optional<int64_t> size{};
};

BodyExtent ExtentOf(const HttpResponse& response);
// Nothing if only the end of the body will tell.
std::optional<int64_t> BodyLength(const HttpResponse& response);
// Empty if there is none.
std::string VersionOf(std::string_view url, const HttpResponse& response);

// These throw FailedPrecondition: DataLoss is what skip_errors passes over.
[[noreturn]] void FailChanged(std::string_view url, std::string_view how);
void CheckUnchanged(const FileInfo& file, const HttpResponse& response);

// Adds the page's objects, with `root` before each key.
void AddListed(std::string_view page, const std::string& root,
               std::vector<FileInfo>& files);
[[noreturn]] void FailListing(std::string_view prefix, std::string_view fault);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_ANSWER_H_
