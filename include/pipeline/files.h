// Whole files in and out. All functions are thread-safe.

#ifndef PIPELINE_FILES_H_
#define PIPELINE_FILES_H_

#include <string>
#include <string_view>

namespace pipeline {

std::string ReadFile(const std::string& filename);

// Creates missing folders. The file appears, or is replaced, only when it is
// complete.
void WriteFile(const std::string& filename, std::string_view contents);

}  // namespace pipeline

#endif  // PIPELINE_FILES_H_
