// The arguments that every source of files begins with.

#ifndef PIPELINE_PYTHON_BINDINGS_SOURCES_H_
#define PIPELINE_PYTHON_BINDINGS_SOURCES_H_

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "pipeline/source_options.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

using Specs = std::vector<std::string>;
// The compression, and then the members of SourceOptions.
using ReadArguments =
    std::tuple<std::string, bool, int64_t, int64_t, int64_t, int64_t, bool>;

inline ReadOptions ToReadOptions(const ReadArguments& arguments) {
  const auto& [compression, split, record, line, window, shards, sniff] =
      arguments;
  return {ParseCompression(compression),
          {split, record, line, window, shards, sniff}};
}

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_SOURCES_H_
