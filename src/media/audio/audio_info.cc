#include "pipeline/media_info.h"
#include "src/media/audio/audio_reader.h"

namespace pipeline {

AudioInfo InspectAudio(std::string_view bytes) {
  const internal::AudioFormat format = internal::OpenAudio(bytes)->format();
  return {format.name, format.rate, format.channels, format.frames};
}

}  // namespace pipeline
