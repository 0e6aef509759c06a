#include "src/stages/audio/clip_decoder.h"

#include <algorithm>
#include <span>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

std::span<float> FloatsOf(const Buffer& buffer, int64_t count) {
  return {reinterpret_cast<float*>(buffer.data), static_cast<size_t>(count)};
}

Samples MixedDown(Samples samples, int64_t channels, BufferPool& pool) {
  if (channels == 1) return samples;
  Buffer mixed = pool.Allocate(samples.frames * sizeof(float));
  MixChannels(reinterpret_cast<const float*>(samples.floats.data),
              samples.frames, channels, reinterpret_cast<float*>(mixed.data));
  return {std::move(mixed), samples.first, samples.frames};
}

}  // namespace

Samples ClipDecoder::Decode(AudioReader& reader, const AudioSpan& span,
                            BufferPool& pool) {
  const AudioFormat& format = reader.format();
  if (options_.resample.value_or(format.rate) != format.rate)
    return DecodeResampled(reader, span, pool);
  Samples samples =
      ReadSamples(reader, span.begin, span.end.value_or(INT64_MAX),
                  options_.max_samples, pool);
  // A span too short for a frame shows nothing of the file's length.
  if (span.end != samples.first)
    span.FramesWithin(samples.first + samples.frames, format.rate);
  return MixedDown(std::move(samples), options_.mono ? format.channels : 1,
                   pool);
}

const ResampleFilter& ClipDecoder::FilterFrom(int64_t rate) {
  constexpr size_t kMaxFilters = 12;
  const int64_t wanted = options_.resample.value_or(rate);
  if (std::max(rate, wanted) > kMaxResampleRatio * std::min(rate, wanted)) {
    FailArgument(
        "The audio has a rate of {} Hz, which is not within a factor of {} of "
        "resample={}.",
        rate, kMaxResampleRatio, wanted);
  }
  if (filters_.size() == kMaxFilters && !filters_.contains(rate))
    filters_.clear();
  return filters_.try_emplace(rate, rate, wanted).first->second;
}

Samples ClipDecoder::DecodeResampled(AudioReader& reader, const AudioSpan& span,
                                     BufferPool& pool) {
  const AudioFormat& format = reader.format();
  const ResampleFilter& filter = FilterFrom(format.rate);
  const int64_t channels = options_.mono ? 1 : format.channels;
  const Samples read = MixedDown(
      ReadSamples(
          reader,
          std::max<int64_t>(filter.InputOf(span.begin) - filter.reach, 0),
          span.end ? filter.InputOf(*span.end) + filter.reach + 1 : INT64_MAX,
          options_.max_samples, pool),
      format.channels / channels, pool);
  const int64_t frames =
      span.FramesWithin(filter.OutputCount(read.first + read.frames),
                        options_.resample.value_or(format.rate));
  CheckSampleCount(frames, channels, options_.max_samples);

  Samples clip = {pool.Allocate(frames * channels * sizeof(float)), span.begin,
                  frames};
  const std::span<float> in = FloatsOf(read.floats, read.frames * channels);
  const std::span<float> out = FloatsOf(clip.floats, frames * channels);
  if (channels == 1) {
    Resample(filter, {in, read.first}, {out, span.begin}, scratch_);
    return clip;
  }
  const Buffer planes = pool.Allocate((read.frames + frames) * sizeof(float));
  const std::span<float> from = FloatsOf(planes, read.frames);
  const std::span<float> to =
      FloatsOf(planes, read.frames + frames).last(frames);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t i = 0; i < read.frames; ++i)
      from[i] = in[i * channels + channel];
    Resample(filter, {from, read.first}, {to, span.begin}, scratch_);
    for (int64_t i = 0; i < frames; ++i) out[i * channels + channel] = to[i];
  }
  return clip;
}

}  // namespace pipeline::internal
