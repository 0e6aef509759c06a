// A format in which each file is one record.

#ifndef PIPELINE_FORMATS_FILES_WHOLE_FILE_H_
#define PIPELINE_FORMATS_FILES_WHOLE_FILE_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/format.h"

namespace pipeline::internal {

// If a whole file is a placeholder for the data, a sentence that says so.
std::optional<std::string> DescribePlaceholder(std::string_view contents);

// With `sniff`, a placeholder such as a Git LFS pointer is damage.
std::shared_ptr<const Format> WholeFileFormat(bool sniff = false);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_FILES_WHOLE_FILE_H_
