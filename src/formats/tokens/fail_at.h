// Errors about a header or an index, which belong to no record.

#ifndef PIPELINE_FORMATS_TOKENS_FAIL_AT_H_
#define PIPELINE_FORMATS_TOKENS_FAIL_AT_H_

#include <cstdint>
#include <string>
#include <utility>

#include "pipeline/filespec.h"
#include "src/base/fail.h"

namespace pipeline::internal {

// Throws an Error whose message begins with the file and the offset.
template <typename... Args>
[[noreturn]] [[gnu::cold]] void FailAtByte(Code code, const FileInfo& file,
                                           int64_t offset,
                                           fmt::format_string<Args...> format,
                                           Args&&... args) {
  const std::string name = RedactUrl(file.name);
  throw Error(code,
              fmt::format("{}, offset {}: {}", Quote(name), offset,
                          fmt::format(format, std::forward<Args>(args)...)),
              {name, -1, offset});
}

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TOKENS_FAIL_AT_H_
