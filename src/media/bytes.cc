#include "src/media/bytes.h"

#include <array>

#include "src/core/fail.h"

namespace pipeline::internal {

uint64_t NumberAt(std::string_view bytes, uint64_t at, size_t size,
                  ByteOrder order) {
  const std::string_view digits = BytesAt(bytes, at, size);
  if (digits.size() < size) return 0;
  uint64_t number = 0;
  for (size_t i = 0; i < size; ++i) {
    const char digit = digits[order == ByteOrder::kBig ? i : size - 1 - i];
    number = number << 8 | static_cast<uint8_t>(digit);
  }
  return number;
}

std::optional<RiffChunk> FindRiffChunk(std::string_view bytes,
                                       std::string_view name) {
  const ByteOrder order =
      bytes.starts_with("RIFX") ? ByteOrder::kBig : ByteOrder::kLittle;
  for (uint64_t at = 12; at + 8 <= bytes.size();) {
    const uint64_t size = NumberAt(bytes, at + 4, 4, order);
    if (bytes.substr(at, 4) == name)
      return RiffChunk{bytes.substr(at + 8), size};
    at += 8 + size + size % 2;
  }
  return std::nullopt;
}

void FailUnknownFormat(std::string_view bytes, std::string_view expected) {
  struct Signature {
    size_t at;
    std::string_view bytes;
    const char* name;
  };
  constexpr std::array<Signature, 20> kSignatures = {{
      {0, "\xff\xd8\xff", "a JPEG image"},
      {0, "\x89PNG", "a PNG image"},
      {8, "WEBP", "a WebP image"},
      {0, "GIF8", "a GIF image"},
      {0, "BM", "a BMP image"},
      {0, "II*", "a TIFF image"},
      {0, {"MM\0*", 4}, "a TIFF image"},
      {4, "ftyp", "an MP4, M4A, HEIC or AVIF file"},
      {8, "WAVE", "WAV audio"},
      {0, "fLaC", "FLAC audio"},
      {0, "OggS", "Ogg audio"},
      {0, "ID3", "MP3 audio"},
      {0, "\xff\xfb", "MP3 audio"},
      {0, "NIST_1A", "NIST SPHERE audio"},
      {0, "\x93NUMPY", "a .npy array"},
      {0, "PK\3\4", "a zip or .npz archive"},
      {0, "\x1f\x8b", "gzip data"},
      {0, "<!DOCTYPE", "a web page"},
      {0, "<html", "a web page"},
      {0, "version https://git-lfs", "a Git LFS pointer"},
  }};
  if (bytes.empty()) {
    Fail(Code::kDataLoss, "The data is empty, and so is not {}.", expected);
  }
  for (const Signature& signature : kSignatures) {
    if (BytesAt(bytes, signature.at).starts_with(signature.bytes)) {
      FailArgument("The data is not {}, but looks like {}.", expected,
                   signature.name);
    }
  }
  FailArgument("The data is not {}: it begins with {}.", expected,
               Quote(bytes.substr(0, 16)));
}

}  // namespace pipeline::internal
