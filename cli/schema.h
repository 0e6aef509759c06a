// A way to parse and decode records, guessed from a sample of them.

#ifndef PIPELINE_CLI_SCHEMA_H_
#define PIPELINE_CLI_SCHEMA_H_

#include <map>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/media.h"
#include "pipeline/dataset.h"

namespace pipeline::cli {

struct Schema {
  // Of Examples. Every size may vary, since the sample cannot show that one
  // never does, except that what is to be decoded is a scalar.
  Features features;
  Features sequences;
  std::map<std::string, Media> media;  // The fields to decode.
  std::vector<std::string> notes;      // What was left out, and why.

  // True if there is nothing to parse.
  bool empty() const { return features.empty() && sequences.empty(); }
  // Without the features that are not decoded.
  Schema OnlyMedia() const;
};

Schema InferSchema(const Input& input);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_SCHEMA_H_
