// The line of the user's program that made an op, for errors and graph dumps.

#ifndef PIPELINE_LOCATION_H_
#define PIPELINE_LOCATION_H_

#include <source_location>
#include <string>

namespace pipeline {

struct Location {
  std::string file;
  int line = 0;
  std::string function;
  // What that line called, which is how errors name the op. By default it is
  // the C++ function that was given this.
  std::string callee{};

  // As a default argument, gives the caller's line.
#ifdef __cpp_lib_source_location
  static Location Current(
      std::source_location at = std::source_location::current()) {
    return {at.file_name(), static_cast<int>(at.line()), at.function_name()};
  }
#else  // Clang before 15.
  static Location Current(const char* file = __builtin_FILE(),
                          int line = __builtin_LINE(),
                          const char* function = __builtin_FUNCTION()) {
    return {file, line, function};
  }
#endif
};

}  // namespace pipeline

#endif  // PIPELINE_LOCATION_H_
