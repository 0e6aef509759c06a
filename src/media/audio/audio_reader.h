// Decoding audio. Errors are as in media.h.

#ifndef PIPELINE_MEDIA_AUDIO_AUDIO_READER_H_
#define PIPELINE_MEDIA_AUDIO_AUDIO_READER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "src/data/buffer_pool.h"
#include "src/data/lazy_bytes.h"

namespace pipeline::internal {

struct AudioFormat {
  const char* name = "";  // Such as "FLAC".
  int64_t rate = 0;
  int64_t channels = 0;
  // A FLAC file that was written to a pipe does not know its length.
  std::optional<int64_t> frames{};
  int64_t file_bytes = 0;
};

// A file whose header has been read. Its bytes must outlive it.
class AudioReader {
 public:
  virtual ~AudioReader() = default;

  virtual const AudioFormat& format() const = 0;
  // Moves to `frame` or to an earlier one, and returns where that is. Call it
  // at most once, before Read(), with a frame that the header says is there.
  virtual int64_t Seek(int64_t frame) = 0;
  // Writes interleaved samples. Fewer than `frames` only at the end.
  virtual int64_t Read(float* out, int64_t frames) = 0;
};

// `lazy` is where the bytes are from, if they may not all be loaded. With it, a
// DataLoss may only mean that an unusual file needed more of them.
std::unique_ptr<AudioReader> OpenAudio(std::string_view bytes,
                                       LazyBytes* lazy = nullptr);

struct Samples {
  Buffer floats;
  int64_t first = 0;  // The place in the file of the first frame.
  int64_t frames = 0;
};

// The frames from `begin` up to `end`, or as many of them as the file has. If
// it has none, `first` is its length. Call it once for a reader.
Samples ReadSamples(AudioReader& reader, int64_t begin, int64_t end,
                    int64_t max_samples, BufferPool& pool);

// Throws InvalidArgument if the clip is beyond the limit.
void CheckSampleCount(int64_t frames, int64_t channels, int64_t max_samples);

// Throws DataLoss. `format` is a name such as "FLAC".
[[noreturn]] void FailAudio(std::string_view format, std::string_view cause);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_AUDIO_AUDIO_READER_H_
