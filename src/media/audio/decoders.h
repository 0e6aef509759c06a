// The decoders among which OpenAudio() chooses.

#ifndef PIPELINE_MEDIA_AUDIO_DECODERS_H_
#define PIPELINE_MEDIA_AUDIO_DECODERS_H_

#include <memory>
#include <string_view>

#include "src/media/audio/audio_reader.h"

namespace pipeline::internal {

// With libsndfile. `name` is the format's, and must be a literal.
std::unique_ptr<AudioReader> OpenSoundFile(std::string_view bytes,
                                           const char* name, LazyBytes* lazy);
std::unique_ptr<AudioReader> OpenFlac(std::string_view bytes, LazyBytes* lazy);
// MPEG audio of any layer. `bytes` begin with the first frame.
std::unique_ptr<AudioReader> OpenMp3(std::string_view bytes);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_AUDIO_DECODERS_H_
