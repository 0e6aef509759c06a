// A way to parse and decode records, guessed from a sample of them.

#ifndef PIPELINE_CLI_SCHEMA_H_
#define PIPELINE_CLI_SCHEMA_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/survey.h"
#include "pipeline/dataset.h"

namespace pipeline::cli {

struct DecodeOptions {
  bool raw = false;  // Neither parse Examples nor decode.
  int64_t max_pixels = DecodeImageOptions{}.max_pixels;
  int64_t max_samples = DecodeAudioOptions{}.max_samples;
};

Dataset Decode(const Dataset& records, const std::string& field, Media media,
               const DecodeOptions& options);

struct Schema {
  // The features of Examples. Every size may vary, since the sample cannot show
  // that one never does, except that what is to be decoded is a scalar.
  Features features;
  Features sequences;
  std::map<std::string, Media> media;  // The fields to decode.
  std::vector<std::string> notes;      // What was left out, and why.

  // True if there is nothing to parse.
  bool empty() const { return features.empty() && sequences.empty(); }
  Dataset Parse(const Dataset& records) const;
  // By sequence, the field in which Parse() gives the sizes of its steps.
  std::map<std::string, std::string> StepLengths() const;
};

// What to make of a few sampled records that are unlike the rest.
enum class Outliers : uint8_t {
  kAccept,  // The schema fits them too.
  kReject,  // It fits the rest, so that they fail.
};

// `name`, lengthened until it is not among `names`, to which it is added.
std::string UnusedName(std::string name, std::set<std::string>& names);

// The sample is the first records of up to 16 files: about 4,096 records or
// 16 MiB in all. A field is decoded if at least half of its values look like
// one kind of media. A feature that a record lacks is empty there.
Schema InferSchema(const Input& input, Outliers outliers = Outliers::kAccept);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_SCHEMA_H_
