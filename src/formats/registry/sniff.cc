#include "pipeline/sniff.h"

#include <algorithm>
#include <array>
#include <optional>

#include "pipeline/filespec.h"
#include "src/base/ascii.h"
#include "src/base/bytes.h"
#include "src/base/parse.h"
#include "src/base/text.h"
#include "src/formats/registry/registry.h"
#include "src/formats/tokens/megatron_index.h"
#include "src/io/compression/codec.h"
#include "src/media/audio/mp3_frames.h"

namespace pipeline {
namespace internal {
namespace {

using enum FileKind;
using namespace std::string_view_literals;  // NOLINT: for NULs in signatures.

constexpr std::string_view kForImages =
    "Read it with read_files and decode_image.";
constexpr std::string_view kForAudio =
    "Read it with read_files and decode_audio.";
constexpr std::string_view kForTokens = "Read it with read_tokens.";
constexpr std::string_view kForCodecs =
    "Give compression='auto', and compress files only once.";
constexpr std::string_view kUnpack = "Unpack it first.";
constexpr std::string_view kDownload = "Download the file again.";
constexpr FileType kWebPageType = {kWebPage, "a web page", kDownload};
constexpr FileType kTiffType = {kImage, "a TIFF image", kForImages, true};
constexpr FileType kAvifType = {kImage, "an AVIF image", kForImages, true};
constexpr FileType kMp3Type = {kAudio, "MP3 audio", kForAudio, true};

struct KnownType {
  FileType type;
  // The bytes at `offset`, where '?' stands for any. Empty if there are none.
  std::string_view signature{};
  std::string_view extensions{};  // With spaces between them.
  size_t offset = 0;
};

// The types of file that are not among the formats. The first that fits counts.
constexpr auto kKnownTypes = std::to_array<KnownType>({
    {{kPlaceholder, "a Git LFS pointer", "Fetch the data with `git lfs pull`."},
     "version https://git-lfs.github.com/spec/"},
    {{kPlaceholder, "a git-annex pointer",
      "Fetch the data with `git annex get`."},
     "/annex/objects/"},
    {{kPlaceholder, "a Xet pointer", kDownload}, "# xet version "},

    {{kCompressed, "gzip data", kForCodecs}, kGzipMagic},
    {{kCompressed, "zstd data", kForCodecs}, kZstdMagic},
    {{.kind = kCompressed,
      .title = "zlib data",
      .advice = kForCodecs,
      .sure = false},
     "\x78\x9c"},
    {{kCompressed, "xz data", kForCodecs}, kXzMagic},
    {{kCompressed, "lz4 data", kForCodecs}, kLz4Magic},
    {{kCompressed, "bzip2 data", kForCodecs}, kBzip2Magic},
    {{kCompressed, "bzip2 data", kForCodecs}, kEmptyBzip2Magic},
    {{kCompressed, "in the legacy format of `lz4 -l`", kUnpack},
     "\x02\x21\x4c\x18"},
    {{kCompressed, "a 7z archive", kUnpack}, "7z\xbc\xaf\x27\x1c", "7z"},
    {{kCompressed, "a zip archive, such as an .npz, .pt or .xlsx file",
      kUnpack},
     "PK\3\4",
     "zip"},

    {{kImage, "a JPEG image", kForImages, true},
     "\xff\xd8\xff",
     "jpg jpeg jpe jfif"},
    {{kImage, "a PNG image", kForImages, true}, "\x89PNG", "png"},
    {{kImage, "a WebP image", kForImages, true}, "RIFF????WEBP", "webp"},
    {{kImage, "a GIF image", kForImages, true}, "GIF8?a", "gif"},
    {{kImage, "a BMP image", kForImages, true}, "BM????\0\0\0\0"sv, "bmp"},
    {kTiffType, "II*\0"sv, "tif tiff"},
    {kTiffType, "MM\0*"sv},
    {kTiffType, "II+\0\x08\0\0\0"sv},  // BigTIFF.
    {kTiffType, "MM\0+\0\x08\0\0"sv},
    {kAvifType, "ftypavi", "avif", 4},
    {kAvifType, "ftypmif1????avif", "", 4},
    {kAvifType, "ftypmif1????mif1avif", "", 4},
    {{kImage, "a HEIC image"}, "ftyphei", "heic heif", 4},
    {{kImage, "a HEIC image"}, "ftypmif1", "", 4},
    {{kImage, "a JPEG XL image"}, "\0\0\0\x0cJXL \r\n\x87\n"sv, "jxl"},
    {{.kind = kImage, .title = "a JPEG XL image", .sure = false}, "\xff\x0a"},
    {{kImage, "a JPEG 2000 image"}, "\0\0\0\x0cjP  \r\n\x87\n"sv, "jp2"},
    {{kImage, "a Netpbm image"}, "", "ppm pgm pbm pnm"},

    {{kAudio, "WAV audio", kForAudio, true}, "RIFF????WAVE", "wav"},
    {{kAudio, "WAV audio", kForAudio, true}, "RIFX????WAVE"},
    {{kAudio, "WAV audio", kForAudio, true}, "RF64????WAVE"},
    {{kAudio, "FLAC audio", kForAudio, true}, "fLaC", "flac"},
    {{kAudio, "Ogg audio", kForAudio, true}, "OggS", "ogg oga opus"},
    {kMp3Type, "ID3?\0"sv, "mp3 mp2 mpga"},
    {{kAudio, "AIFF audio", kForAudio, true}, "FORM????AIF", "aiff aif aifc"},
    {{kAudio, "CAF audio", kForAudio, true}, "caff\0\1"sv, "caf"},
    {{kAudio, "Wave64 audio", kForAudio, true}, "riff\x2e\x91\xcf\x11", "w64"},
    {{kAudio, "AU audio", kForAudio, true}, ".snd\0"sv, "au snd"},
    {{kAudio, "VOC audio", kForAudio, true}, "Creative Voice File\x1a", "voc"},
    {{.kind = kAudio, .title = "AAC audio", .sure = false}, "\xff\xf1"},
    {{kAudio, "M4A audio"}, "ftypM4A", "m4a aac", 4},
    {{kAudio, "NIST SPHERE audio", kForAudio, true}, "NIST_1A\n", "sph"},

    {{kVideo, "an MP4 video"}, "ftyp", "mp4 mov m4v", 4},
    {{kVideo, "a Matroska or WebM video"}, "\x1a\x45\xdf\xa3", "mkv webm"},
    {{kVideo, "an AVI video"}, "RIFF????AVI ", "avi"},

    {{kArray, "a .npy array", "Read it with read_files and decode_npy.", true},
     "\x93NUMPY",
     "npy"},
    {{kOtherBinary, "an Arrow file"}, "ARROW1\0\0"sv, "arrow feather"},
    {{kOtherBinary, "an Avro file"}, "Obj\x01", "avro"},
    {{kOtherBinary, "an HDF5 file"}, "\x89HDF\r\n", "h5 hdf5"},
    {{kOtherBinary, "an SQLite database"}, "SQLite format 3\0"sv, "sqlite"},
    {{kOtherBinary, "a PDF document"}, "%PDF-?.?", "pdf"},
    {{kOtherBinary, "an Excel 97 workbook", "Save it as CSV."},
     "\xd0\xcf\x11\xe0\xa1\xb1",
     "xls"},
    {{kTokens, "Megatron's index", kForTokens}, kMegatronMagic},
    {{kOtherBinary, "a safetensors file"}, "\0\0\0\0\0{\""sv, "safetensors", 3},
    {kWebPageType, "", "html htm"},
});

constexpr auto kCodecExtensions = std::to_array<std::string_view>(
    {".gz", ".gzip", ".zst", ".zstd", ".zz", ".xz", ".bz2", ".bzip2", ".lz4"});

bool HasWord(std::string_view words, std::string_view wanted) {
  while (!words.empty()) {
    if (TakeUntil(words, ' ') == wanted) return true;
  }
  return false;
}

bool HasSignature(std::string_view head, const KnownType& known) {
  const std::string_view wanted = known.signature;
  return !wanted.empty() && head.size() >= known.offset + wanted.size() &&
         std::equal(wanted.begin(), wanted.end(), head.begin() + known.offset,
                    [](char a, char b) { return a == '?' || a == b; });
}

// Little-endian, or 0 if it is not all there.
uint32_t WordOfHead(std::string_view head, size_t offset) {
  return head.size() < offset + 4 ? 0 : LoadUnaligned<uint32_t>(&head[offset]);
}

int64_t NpyHeaderBytes(std::string_view head) {
  const int64_t length = WordOfHead(head, 8);
  return head.size() > 6 && head[6] == 1 ? 10 + (length & 0xffff) : 12 + length;
}

// MNIST's format: 0, 0, a type, the number of axes, and then their sizes,
// big-endian. Tokens can begin so too, so the sizes must fit the file.
std::optional<int64_t> IdxHeaderBytes(std::string_view head, int64_t size) {
  constexpr int64_t kMaxSize = int64_t{1} << 24;
  if (head.size() < 8 || !head.starts_with("\0\0\x08"sv) || head[3] < 1 ||
      head[3] > 4)
    return std::nullopt;
  const int64_t header = 4 + 4 * head[3];
  __int128_t bytes = 1;
  for (int64_t at = 4; at < header; at += 4) {
    const int64_t axis = __builtin_bswap32(WordOfHead(head, at));
    if (axis == 0 || axis >= kMaxSize) return std::nullopt;
    bytes *= axis;
  }
  if (size >= 0 && header + bytes != size) return std::nullopt;
  return header;
}

std::optional<FileType> SniffArrayHeader(std::string_view head, int64_t size) {
  // For GPT-2's tokens, and for Llama 3's.
  if (WordOfHead(head, 0) == 20240520 || WordOfHead(head, 0) == 20240801)
    return FileType{.kind = kTokens,
                    .title = "an llm.c shard",
                    .advice = kForTokens,
                    .header_bytes = 1024};
  if (const std::optional<int64_t> header = IdxHeaderBytes(head, size))
    return FileType{
        .kind = kOtherBinary, .title = "an IDX array", .header_bytes = *header};
  return std::nullopt;
}

// With no tag, only a row of frames tells. UTF-16's mark can begin one, too.
std::optional<FileType> SniffMp3(std::string_view head) {
  const int enough = head.starts_with("\xff\xfe") ? 3 : 2;
  const int frames = CountMp3Frames(head, enough);
  FileType type = kMp3Type;
  type.sure = frames == enough;
  if (type.sure || (frames > 0 && (head[1] == '\xfb' || head[1] == '\xf3')))
    return type;
  return std::nullopt;
}

FileType SniffText(std::string_view text) {
  text = WithoutByteOrderMark(text);
  text.remove_prefix(
      std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  if (text.starts_with("<?xml") &&
      text.substr(0, 128).find("<Error><Code>") != text.npos)
    return {kPlaceholder, "a store's error message", kDownload};
  for (const std::string_view tag : {"<!doctype html", "<html"}) {
    if (EqualsLowered(text.substr(0, tag.size()), tag)) return kWebPageType;
  }
  const FileFormat* format =
      FindFormat(&FileFormat::has_signature, text, /*is_text=*/true);
  return format != nullptr ? format->type : kLineFiles.type;
}

std::string LoweredBaseName(std::string_view name) {
  const std::string path = RedactUrl(name);
  return Lowered(std::string_view{path}.substr(path.rfind('/') + 1));
}

}  // namespace
}  // namespace internal

std::span<const FileFormat* const> FileFormats() {
  return internal::kFileFormats;
}

bool FileFormat::Takes(std::string_view option) const {
  return internal::HasWord(options, option);
}

FileType SniffFile(std::string_view head, int64_t size) {
  if (head.empty()) return {};
  if (const auto* format = internal::FindFormat(&FileFormat::has_signature,
                                                head, /*is_text=*/false))
    return format->type;
  // Binary formats have a NUL early on, so a word such as GIF89a is just text.
  const bool has_nul = head.find('\0') != head.npos;
  for (const internal::KnownType& known : internal::kKnownTypes) {
    if (!internal::HasSignature(head, known)) continue;
    FileType type = known.type;
    const bool is_word = std::ranges::all_of(
        known.signature, [](char c) { return c >= ' ' && c <= '~'; });
    if (is_word && !has_nul && type.kind != FileKind::kPlaceholder &&
        type.kind != FileKind::kCompressed)
      type.sure = false;
    // Three bytes of tokens can be gzip's too, but its next has three 0 bits.
    if (head.starts_with(internal::kGzipMagic) &&
        internal::WordOfHead(head, 0) >> 29 != 0)
      type.sure = false;
    if (type.kind == FileKind::kArray)
      type.header_bytes = internal::NpyHeaderBytes(head);
    return type;
  }
  if (const auto mp3 = internal::SniffMp3(head)) return *mp3;
  if (const auto array = internal::SniffArrayHeader(head, size)) return *array;
  return has_nul ? FileType() : internal::SniffText(head);
}

std::string Extension(std::string_view name) {
  std::string base = internal::LoweredBaseName(name);
  for (const std::string_view codec : internal::kCodecExtensions) {
    if (base.ends_with(codec)) base.resize(base.size() - codec.size());
  }
  const size_t dot = base.rfind('.');
  return dot == std::string::npos ? "" : base.substr(dot + 1);
}

bool IsNamedCompressed(std::string_view name) {
  const std::string base = internal::LoweredBaseName(name);
  return std::ranges::any_of(
      internal::kCodecExtensions,
      [&base](std::string_view codec) { return base.ends_with(codec); });
}

FileType TypeOfName(std::string_view name) {
  std::string extension = Extension(name);  // Such as "csv-00001-of-00016".
  extension.erase(std::min(extension.find('-'), extension.size()));
  if (extension.empty()) return {};
  for (const FileFormat* format : FileFormats()) {
    if (internal::HasWord(format->extensions, extension)) return format->type;
  }
  for (const internal::KnownType& known : internal::kKnownTypes) {
    if (internal::HasWord(known.extensions, extension)) return known.type;
  }
  return {};
}

}  // namespace pipeline
