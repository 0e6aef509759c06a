// Reading a file in several ways, which must agree.

#ifndef PIPELINE_TESTS_FUZZ_READING_H_
#define PIPELINE_TESTS_FUZZ_READING_H_

#include <cstddef>
#include <optional>
#include <string>

#include "pipeline/pipeline.h"
#include "tests/fuzz/harness.h"

namespace pipeline::fuzz {

// Far below the defaults, so that a bomb meets them before main.cc's bounds.
inline constexpr SourceOptions kLimits = {.max_record_bytes = 1 << 20,
                                          .max_line_bytes = 1 << 20,
                                          .max_window_bytes = 8 << 20};

struct Reading {
  Strings rows{};
  std::optional<Error> error{};
  bool gave_up = false;  // There was more than is worth keeping.

  bool whole() const { return !error && !gave_up; }
  // False once it has given up.
  bool Add(std::string row);

 private:
  size_t bytes_ = 0;
};

// Its values, end to end.
std::string Flatten(const Tensor& tensor);

Loader LoaderOf(const Dataset& dataset);
// A row is its flattened fields, each followed by a unit separator.
Reading ReadOn(Loader& loader, size_t most = SIZE_MAX);
Reading ReadDataset(const Dataset& dataset);

// Reads it in order. As the options say, it then does so by ranks, with a
// resume, past errors or through an index, and compares.
Reading CheckDataset(const Dataset& dataset, Input& input);

// The same for records alone, with small buffers and without a Loader's cost.
// With `exact_cuts`, a cut can never be misled.
Reading CheckFormat(const std::shared_ptr<const Format>& format,
                    std::string_view bytes, Compression compression,
                    bool exact_cuts, Input& input);

}  // namespace pipeline::fuzz

#endif  // PIPELINE_TESTS_FUZZ_READING_H_
