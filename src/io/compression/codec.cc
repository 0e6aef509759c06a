#include "src/io/compression/codec.h"

#include <algorithm>
#include <array>
#include <vector>

#include "src/base/ascii.h"
#include "src/base/bytes.h"
#include "src/base/fail.h"

namespace pipeline {
namespace {

constexpr std::array<std::string_view, 8> kNames = {
    "auto", "none", "gzip", "zlib", "zstd", "xz", "bzip2", "lz4"};

}  // namespace

std::string_view CompressionName(Compression compression) {
  return kNames.at(static_cast<size_t>(compression));
}

Compression ParseCompression(std::string_view name) {
  if (name.empty()) return Compression::kNone;
  const auto* found = std::ranges::find(kNames, internal::Lowered(name));
  if (found == kNames.end()) {
    internal::FailArgument("There is no compression {}. The choices are {}.",
                           internal::Quote(name),
                           internal::Join(kNames, std::identity()));
  }
  return static_cast<Compression>(found - kNames.begin());
}

namespace internal {
namespace {

bool HasZlibHeader(std::string_view head) {
  if (head.size() < 2) return false;
  const auto method = static_cast<uint8_t>(head[0]);
  const auto flags = static_cast<uint8_t>(head[1]);
  return (method & 0x8f) == 8 && (flags & 0x20) == 0 &&
         (method * 256 + flags) % 31 == 0;
}

// Text can begin with a valid zlib header, such as "HK" or "x^".
bool IsSurelyZlib(std::string_view head) {
  if (head[0] == 'x' && head[1] != '^') return true;
  std::vector<char> out(16 * kHeadBytes);
  const std::unique_ptr<Decoder> decoder =
      MakeDeflateDecoder(Compression::kZlib);
  // A decoder reports an error only after all the output that precedes it.
  for (ptrdiff_t at = 0;;) {
    const Decoder::Step step = decoder->Decode(head.substr(at), out);
    if (step.error != nullptr || step.frame_ended) return step.frame_ended;
    if (step.consumed == 0 && step.produced == 0)
      return head.size() == kHeadBytes;
    at += step.consumed;
  }
}

// zstd and lz4 both have frames that readers skip, with one magic number.
bool IsSkippableFrame(std::string_view head) {
  return head.size() >= 4 && (head[0] & 0xf0) == 0x50 &&
         head.substr(1, 3) == "\x2a\x4d\x18";
}

bool IsLz4(std::string_view head) {
  while (head.size() >= 8 && IsSkippableFrame(head)) {
    head.remove_prefix(std::min<size_t>(
        size_t{8} + LoadUnaligned<uint32_t>(&head[4]), head.size()));
  }
  return head.starts_with(kLz4Magic);
}

// Also if the file ends within the magic number, but after four bytes of it.
bool IsBzip2(std::string_view head) {
  if (head.size() < 4 || !head.starts_with("BZh") || head[3] < '1' ||
      head[3] > '9')
    return false;
  const std::string_view mark = head.substr(4, 6);
  return kBzip2Magic.substr(4).starts_with(mark) ||
         kEmptyBzip2Magic.substr(4).starts_with(mark);
}

Compression FindCodec(std::string_view head, const FileType& type,
                      const Format& format) {
  if (format.IsPlain(head)) return Compression::kNone;
  if (head.starts_with(kGzipMagic.substr(0, 2))) return Compression::kGzip;
  if (IsLz4(head)) return Compression::kLz4;
  if (head.starts_with(kZstdMagic) || IsSkippableFrame(head))
    return Compression::kZstd;
  if (head.starts_with(kXzMagic.substr(0, 4))) return Compression::kXz;
  if (IsBzip2(head)) return Compression::kBzip2;
  if (HasZlibHeader(head) && (!format.AllowsAnyBytes() || IsSurelyZlib(head))) {
    return Compression::kZlib;
  }
  if (type.kind == FileKind::kCompressed && type.sure) {
    Fail(
        Code::kUnimplemented,
        "The file is {}. Only gzip, zlib, zstd, xz, bzip2 and lz4 are read. {}",
        type.title, type.advice);
  }
  return Compression::kNone;
}

}  // namespace

std::unique_ptr<Decoder> MakeDecoder(Compression compression,
                                     int64_t max_window_bytes) {
  switch (compression) {
    case Compression::kNone:
      return nullptr;
    case Compression::kZstd:
      return MakeZstdDecoder();
    case Compression::kXz:
      return MakeXzDecoder(max_window_bytes);
    case Compression::kBzip2:
      return MakeBzip2Decoder();
    case Compression::kLz4:
      return MakeLz4Decoder();
    default:
      return MakeDeflateDecoder(compression);
  }
}

std::unique_ptr<Encoder> MakeEncoder(Compression compression) {
  if (compression == Compression::kAuto || compression > Compression::kZstd) {
    FailArgument("A writer's compression must be none, gzip, zlib or zstd.");
  }
  if (compression == Compression::kNone) return nullptr;
  return compression == Compression::kZstd ? MakeZstdEncoder()
                                           : MakeDeflateEncoder(compression);
}

Compression ChooseCompression(Compression asked, std::string_view head,
                              const FileType& type, const Format& format) {
  if (head.empty()) return Compression::kNone;
  if (asked == Compression::kZlib && HasZlibHeader(head) &&
      !format.IsPlain(head)) {
    return asked;
  }
  const Compression found = FindCodec(head, type, format);
  if (asked != Compression::kAuto && asked != found) {
    Fail(Code::kDataLoss,
         "The compression was given as '{}', but the file's is '{}'.",
         CompressionName(asked), CompressionName(found));
  }
  return found;
}

}  // namespace internal
}  // namespace pipeline
