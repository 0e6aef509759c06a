#include "src/io/codec.h"

#include <algorithm>
#include <array>
#include <vector>

#include "src/base/ascii.h"
#include "src/base/fail.h"

namespace pipeline {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"auto", "none", "gzip",
                                                    "zlib", "zstd"};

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

bool IsZstd(std::string_view head) {
  const bool skippable = head.size() >= 4 && (head[0] & 0xf0) == 0x50 &&
                         head.substr(1, 3) == "\x2a\x4d\x18";
  return skippable || head.starts_with(kZstdMagic);
}

Compression FindCodec(std::string_view head, const FileType& type,
                      const Format& format) {
  if (format.IsPlain(head)) return Compression::kNone;
  if (head.starts_with(kGzipMagic.substr(0, 2))) return Compression::kGzip;
  if (IsZstd(head)) return Compression::kZstd;
  if (HasZlibHeader(head) && (!format.AllowsAnyBytes() || IsSurelyZlib(head))) {
    return Compression::kZlib;
  }
  if (type.kind == FileKind::kCompressed && type.sure) {
    Fail(Code::kUnimplemented,
         "The file is {}. Only gzip, zlib and zstd are read. {}", type.title,
         type.advice);
  }
  return Compression::kNone;
}

}  // namespace

std::unique_ptr<Decoder> MakeDecoder(Compression compression) {
  if (compression == Compression::kNone) return nullptr;
  return compression == Compression::kZstd ? MakeZstdDecoder()
                                           : MakeDeflateDecoder(compression);
}

std::unique_ptr<Encoder> MakeEncoder(Compression compression) {
  if (compression == Compression::kAuto) {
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
