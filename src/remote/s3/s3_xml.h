// The XML that S3 answers with: errors, and pages of a listing.

#ifndef PIPELINE_REMOTE_S3_S3_XML_H_
#define PIPELINE_REMOTE_S3_S3_XML_H_

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// The text of the first element `name` in an error's body, such as its "Code".
// The body may be cut short, or no XML at all. Empty if there is none.
std::string S3ErrorField(std::string_view body, std::string_view name);

// Adds the objects on a page of ListObjectsV2 to `files`, with `root` before
// each key. Returns the next page's token, which is empty after the last page.
// `prefix` names the listing in errors.
std::string ParseListing(std::string_view page, std::string_view prefix,
                         const std::string& root, std::vector<FileInfo>& files);

[[noreturn]] void FailListing(std::string_view prefix, std::string_view fault);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_S3_S3_XML_H_
