#include "cli/media.h"

#include <array>

#include "cli/input.h"

namespace pipeline::cli {

std::string_view MediaName(Media media) {
  constexpr std::array<std::string_view, 3> kNames = {"image", "audio",
                                                      "array"};
  return kNames.at(static_cast<size_t>(media));
}

std::optional<Media> MediaOfKind(FileKind kind) {
  if (kind == FileKind::kImage) return Media::kImage;
  if (kind == FileKind::kAudio) return Media::kAudio;
  if (kind == FileKind::kArray) return Media::kArray;
  return std::nullopt;
}

std::optional<Media> MediaOfBytes(std::string_view bytes) {
  const FileType type = SniffFile(bytes.substr(0, kSniffedBytes));
  return type.decodable && type.sure ? MediaOfKind(type.kind) : std::nullopt;
}

std::optional<Media> MediaOfName(const std::string& file) {
  const FileType type = TypeOfName(file);
  return type.decodable ? MediaOfKind(type.kind) : std::nullopt;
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
