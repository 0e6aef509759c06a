// What --feature and --default say. Mistakes are UsageErrors.

#ifndef PIPELINE_CLI_FEATURE_SPEC_H_
#define PIPELINE_CLI_FEATURE_SPEC_H_

#include <map>
#include <string>
#include <utility>

#include "pipeline/dataset.h"

namespace pipeline::cli {

// "NAME=VALUE", split at the first equals sign.
std::pair<std::string, std::string> SplitAssignment(const std::string& flag,
                                                    const std::string& text);

// "tokens=int64[-1]".
std::pair<std::string, Feature> ParseFeature(const std::string& text);

// Each default is read as a value of its feature's type.
Features WithDefaults(Features features,
                      const std::map<std::string, std::string>& defaults);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_FEATURE_SPEC_H_
