// A way to parse TFRecord files, guessed from a sample of their records.

#ifndef PIPELINE_CLI_SCHEMA_H_
#define PIPELINE_CLI_SCHEMA_H_

#include <string>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/filespec.h"

namespace pipeline::cli {

// Every size may vary, since the sample cannot show that one never does. With
// no features and no sequences, the records are to be left as bytes.
struct Schema {
  Features features;
  Features sequences;
  std::vector<std::string> notes;  // What was left out, and why.

  bool empty() const { return features.empty() && sequences.empty(); }
};

Schema InferSchema(const std::vector<FileInfo>& files);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_SCHEMA_H_
