// The same few records of tokens, in every format that can hold them.

#ifndef PIPELINE_TESTS_FAULTS_TOKEN_FILES_H_
#define PIPELINE_TESTS_FAULTS_TOKEN_FILES_H_

#include <array>
#include <cstdint>
#include <string>

#include "pipeline/example.h"

namespace pipeline::testing {

inline constexpr std::array kShardRecords = {45, 9, 30, 1};
inline constexpr int64_t kFixedBytes = 4096;  // A record of the files "fixed".

// From 1 to 15 tokens, of which the first is `id`.
Int64List NumberedTokens(int64_t id);

// `folder` ends in a slash.
void WriteTokenFiles(const std::string& folder);

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_TOKEN_FILES_H_
