#ifndef PIPELINE_CLI_MEDIA_REPORT_H_
#define PIPELINE_CLI_MEDIA_REPORT_H_

#include <string>

#include "cli/media_survey.h"

namespace pipeline::cli {

// For `infeed inspect`: tables of a field's images, its clips and what cannot
// be read, each after an empty line.
std::string MediaTables(const std::string& field, const MediaSurvey& survey);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_MEDIA_REPORT_H_
