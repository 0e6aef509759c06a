// Which part of a file decode_audio gives, from its options and a record.

#ifndef PIPELINE_STAGES_AUDIO_SPAN_H_
#define PIPELINE_STAGES_AUDIO_SPAN_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "pipeline/audio.h"
#include "src/data/block.h"
#include "src/stages/common/scalar_key.h"

namespace pipeline::internal {

// In frames of the result.
struct AudioSpan {
  int64_t begin = 0;
  std::optional<int64_t> end{};  // By default, the file's.
  bool end_is_claimed = false;   // A record says that the file reaches it.

  // The frames that a file has of it, given the file's length. Throws
  // InvalidArgument if the span does not belong to such a file.
  int64_t FramesWithin(int64_t length, int64_t rate) const;
};

class SpanFinder {
 public:
  // Checks the options, and words them as the end of an op's arguments.
  static std::string Describe(const DecodeAudioOptions& options);

  SpanFinder(const DecodeAudioOptions& options, const Schema& fields);

  AudioSpan Find(const Block& block, size_t row, int64_t rate) const;

 private:
  struct Time {
    std::optional<double> constant{};
    std::optional<size_t> field{};

    std::optional<double> Of(const Block& block, size_t row) const;
  };

  static Time Resolve(const std::optional<Seconds>& given,
                      const Schema& fields);

  Time offset_;
  Time extent_;  // The duration or the end.
  bool has_end_;
};

// Throws InvalidArgument unless the field is one number.
size_t NumberFieldIndex(const Schema& fields, const std::string& name);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_AUDIO_SPAN_H_
