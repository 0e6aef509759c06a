// Errors for a file that is not of the format that it is read as.

#ifndef PIPELINE_IO_WRONG_FILE_H_
#define PIPELINE_IO_WRONG_FILE_H_

#include <string>
#include <string_view>

#include "pipeline/format.h"
#include "pipeline/sniff.h"

namespace pipeline::internal {

// "The file is a tar archive, and not `expected`.", with the type's advice.
std::string DescribeWrongFile(const FileType& type, std::string_view expected);

// For a binary format whose first header is bad: DescribeWrongFile(), or
// `otherwise` if the file's type is unknown.
std::string ExplainBadStart(ByteReader& in, std::string_view expected,
                            std::string otherwise);

// Throws DataLoss if a file whose decompressed contents are of this type cannot
// be text of the format.
void RefuseOtherThanText(const FileType& type, const Format& format,
                         std::string_view name);

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_WRONG_FILE_H_
