// What a stream of records holds, learnt without a schema in bounded memory.

#ifndef PIPELINE_CLI_SURVEY_H_
#define PIPELINE_CLI_SURVEY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cli/histogram.h"
#include "cli/media_survey.h"
#include "pipeline/dtype.h"
#include "pipeline/element.h"
#include "pipeline/example.h"
#include "pipeline/file_format.h"
#include "pipeline/sniff.h"

namespace pipeline::cli {

// What some bytes can be decoded as.
enum class Media : uint8_t { kImage, kAudio, kArray };

// "image", "audio" or "array".
std::string_view MediaName(Media media);

std::optional<Media> MediaOfKind(FileKind kind);
// It knows only the formats that can be decoded.
std::optional<Media> MediaOfName(const std::string& file);

struct FeatureSummary {
  int64_t present = 0;             // Records that name it.
  std::map<DType, int64_t> types;  // How many lists were of each type.
  int64_t without_kind = 0;        // Times that it had no list.
  Histogram lengths;               // Values per list.
  Histogram string_bytes;          // Bytes per string.
  Histogram steps;                 // Per record, if it is a sequence.
  std::map<Media, int64_t> media;  // How many strings looked like each.
  MediaSurvey headers;

  // What most of its strings look like.
  std::optional<Media> MainMedia() const;
};
using FeatureSummaries = std::map<std::string, FeatureSummary>;

// "int64", "float32|bytes" if the lists differ, or "" if there were none.
std::string TypeName(const FeatureSummary& feature);

struct Survey {
  // Beyond these, a new name is only counted.
  static constexpr size_t kMaxNames = 10'000;
  static constexpr size_t kMaxNameBytes = size_t{4} << 20;

  // Serialized records are decoded as Examples. Other records have fields, of
  // which one that the command has `added` is left out.
  void Add(const Element& record, RecordKind kind, std::string_view added = {});

  int64_t records() const { return record_bytes.count(); }
  // "Example", "SequenceExample", "other", "mixed", or "none" with no records.
  std::string_view Payload() const;

  Histogram record_bytes;
  int64_t sequence_examples = 0;
  int64_t others = 0;         // Records that are neither kind of Example.
  FeatureSummaries features;  // A SequenceExample's context too.
  FeatureSummaries sequences;
  int64_t untracked = 0;  // Occurrences of the names beyond the limits.

 private:
  void AddSerialized(std::string_view record);
  FeatureSummary* Track(FeatureSummaries& summaries, const std::string& name);

  size_t name_bytes_ = 0;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_SURVEY_H_
