#include "src/media/audio/audio_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

// Returns the frame that it has reached, which is less only at the end.
int64_t SkipToFrame(AudioReader& reader, int64_t frame, BufferPool& pool) {
  const AudioFormat& format = reader.format();
  int64_t at = format.frames ? reader.Seek(frame) : 0;
  if (at == frame) return at;
  const int64_t step = (1 << 15) / format.channels + 1;
  const Buffer unused = pool.Allocate(step * format.channels * sizeof(float));
  while (at < frame) {
    const int64_t read = reader.Read(reinterpret_cast<float*>(unused.data),
                                     std::min(step, frame - at));
    if (read == 0) break;
    at += read;
  }
  return at;
}

}  // namespace

void CheckSampleCount(int64_t frames, int64_t channels, int64_t max_samples) {
  if (frames <= max_samples / channels) return;
  FailArgument(
      "The audio has more than the limit of {} samples, over all channels. "
      "The option {} of decode_audio raises it.",
      max_samples, Option("max_samples"));
}

void FailAudio(std::string_view format, std::string_view cause) {
  Fail(Code::kDataLoss, "The {} audio cannot be decoded: {}.", format, cause);
}

Samples ReadSamples(AudioReader& reader, int64_t begin, int64_t end,
                    int64_t max_samples, BufferPool& pool) {
  const AudioFormat& format = reader.format();
  if (format.frames) {
    if (begin > 0 && begin >= *format.frames) return {{}, *format.frames, 0};
    end = std::min(end, *format.frames);
    CheckSampleCount(end - begin, format.channels, max_samples);
  }
  Samples samples = {{}, begin > 0 ? SkipToFrame(reader, begin, pool) : 0, 0};

  // The header may lie, so room is made as samples really arrive.
  constexpr int64_t kSamplesPerByte = 8;
  constexpr int64_t kGrowth = 4;
  const size_t frame_bytes = format.channels * sizeof(float);
  const int64_t max_count = std::min(
      end - begin, std::min(max_samples, INT64_MAX / 8) / format.channels + 1);
  int64_t room = kSamplesPerByte * format.file_bytes / format.channels + 1;
  for (;; room *= kGrowth) {
    room = std::min(room, max_count);
    Buffer larger = pool.Allocate(room * frame_bytes);
    const size_t filled = samples.frames * frame_bytes;
    if (filled > 0) std::memcpy(larger.data, samples.floats.data, filled);
    samples.floats = std::move(larger);
    samples.frames +=
        reader.Read(reinterpret_cast<float*>(samples.floats.data + filled),
                    room - samples.frames);
    if (samples.frames < room || room == max_count) break;
  }
  CheckSampleCount(samples.frames, format.channels, max_samples);
  if (format.frames && samples.first + samples.frames != end) {
    FailAudio(format.name,
              fmt::format("only {} of its {} frames are there",
                          samples.first + samples.frames, *format.frames));
  }
  return samples;
}

}  // namespace pipeline::internal
