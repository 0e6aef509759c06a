#include "cli/media.h"

#include <array>

#include "cli/file_format.h"
#include "cli/input.h"

namespace pipeline::cli {

std::string_view MediaName(Media media) {
  constexpr std::array<std::string_view, 3> kNames = {"image", "audio",
                                                      "array"};
  return kNames.at(static_cast<size_t>(media));
}

std::optional<Media> MediaOfBytes(std::string_view bytes) {
  if (bytes.size() < 12) return std::nullopt;
  const std::string_view riff =
      bytes.starts_with("RIFF") ? bytes.substr(8, 4) : "";
  if (bytes.starts_with("\xff\xd8\xff") || bytes.starts_with("\x89PNG") ||
      riff == "WEBP") {
    return Media::kImage;
  }
  if (bytes.starts_with("fLaC") || bytes.starts_with("OggS") ||
      riff == "WAVE") {
    return Media::kAudio;
  }
  if (bytes.starts_with("\x93NUMPY")) return Media::kArray;
  return std::nullopt;
}

std::optional<Media> MediaOfName(const std::string& file) {
  const std::string extension = Extension(file);
  for (const char* image : {"jpg", "jpeg", "png", "webp"}) {
    if (extension == image) return Media::kImage;
  }
  for (const char* audio : {"wav", "flac", "ogg", "oga", "opus"}) {
    if (extension == audio) return Media::kAudio;
  }
  if (extension == "npy") return Media::kArray;
  return std::nullopt;
}

Dataset Decode(const Dataset& records, const std::string& field, Media media,
               const DecodeOptions& options) {
  if (media == Media::kImage) {
    return records.DecodeImage(field, {.max_pixels = options.max_pixels},
                               NoLine());
  }
  if (media == Media::kAudio) {
    return records.DecodeAudio(field, {.max_samples = options.max_samples},
                               NoLine());
  }
  return records.DecodeNpy(field, {}, NoLine());
}

}  // namespace pipeline::cli
