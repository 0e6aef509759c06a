// The INI files that AWS's tools keep their profiles in.

#ifndef PIPELINE_REMOTE_S3_AWS_INI_H_
#define PIPELINE_REMOTE_S3_AWS_INI_H_

#include <map>
#include <string>
#include <string_view>

namespace pipeline::internal {

// By lower-case name. A setting that is indented under `s3 =` is "s3.name".
using IniSection = std::map<std::string, std::string>;
using IniFile = std::map<std::string, IniSection>;

// Throws InvalidArgument for a line that is not INI. The error gives `path` and
// the line's number, but not its text, which may be a secret.
IniFile ParseAwsIni(std::string_view text, std::string_view path);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_S3_AWS_INI_H_
