// Telling URLs from paths, and their secret parts from the rest. RedactUrl() is
// in pipeline/filespec.h.

#ifndef PIPELINE_BASE_URL_H_
#define PIPELINE_BASE_URL_H_

#include <string>
#include <string_view>

namespace pipeline::internal {

// Whether it begins with a scheme and "://".
bool IsRemote(std::string_view path);
bool IsHttp(std::string_view path);

// Where a URL's query or fragment begins, or else its size. In an object
// store's names, '?' and '#' are ordinary characters.
size_t QueryStart(std::string_view url);

// Without the parts that change each time that a URL is signed.
std::string WithoutSignature(std::string_view url);

// Applies RedactUrl() to each URL in some text.
std::string RedactUrlsIn(std::string_view text);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_URL_H_
