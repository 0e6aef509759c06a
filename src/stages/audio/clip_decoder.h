// Makes a span of a file into a clip: it decodes, mixes and resamples.

#ifndef PIPELINE_STAGES_AUDIO_CLIP_DECODER_H_
#define PIPELINE_STAGES_AUDIO_CLIP_DECODER_H_

#include <cstdint>
#include <map>
#include <vector>

#include "kernels/resample.h"
#include "src/media/audio/audio_reader.h"
#include "src/stages/audio/span.h"

namespace pipeline::internal {

// For one thread, and one stage's options. It keeps the filters that it makes.
class ClipDecoder {
 public:
  explicit ClipDecoder(const DecodeAudioOptions& options) : options_(options) {}

  // A span has the bits that those frames of the whole clip have.
  Samples Decode(AudioReader& reader, const AudioSpan& span, BufferPool& pool);

 private:
  const ResampleFilter& FilterFrom(int64_t rate);
  Samples DecodeResampled(AudioReader& reader, const AudioSpan& span,
                          BufferPool& pool);

  DecodeAudioOptions options_;
  std::map<int64_t, ResampleFilter> filters_;  // By the file's rate.
  std::vector<float> scratch_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_AUDIO_CLIP_DECODER_H_
