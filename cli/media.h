// Recognising the images, audio and arrays among bytes, and decoding them.

#ifndef PIPELINE_CLI_MEDIA_H_
#define PIPELINE_CLI_MEDIA_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/dataset.h"
#include "pipeline/sniff.h"

namespace pipeline::cli {

enum class Media : uint8_t { kImage, kAudio, kArray };

// "image", "audio" or "array".
std::string_view MediaName(Media media);

std::optional<Media> MediaOfKind(FileKind kind);
// These two know only the formats that can be decoded.
std::optional<Media> MediaOfBytes(std::string_view bytes);
std::optional<Media> MediaOfName(const std::string& file);

struct DecodeOptions {
  bool raw = false;  // Neither parse Examples nor decode.
  int64_t max_pixels = DecodeImageOptions{}.max_pixels;
  int64_t max_samples = DecodeAudioOptions{}.max_samples;
};

Dataset Decode(const Dataset& records, const std::string& field, Media media,
               const DecodeOptions& options);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_MEDIA_H_
