// Cuts JSON files into the texts of their records.

#ifndef PIPELINE_FORMATS_JSON_JSON_FRAMING_H_
#define PIPELINE_FORMATS_JSON_JSON_FRAMING_H_

#include <memory>
#include <string>

#include "pipeline/format.h"

namespace pipeline::internal {

// The lines that are not blank.
std::shared_ptr<const Format> JsonLinesFormat(std::string encoding);
// The elements of a file's one JSON list, or of the list under `key` if that is
// not empty.
std::shared_ptr<const Format> JsonListFormat(std::string encoding,
                                             std::string key);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_JSON_JSON_FRAMING_H_
