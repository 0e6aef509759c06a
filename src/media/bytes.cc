#include "src/media/bytes.h"

#include "pipeline/sniff.h"
#include "src/base/fail.h"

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
  if (bytes.empty()) {
    Fail(Code::kDataLoss, "The data is empty, and so is not {}.", expected);
  }
  const FileType type =
      SniffFile(bytes.substr(0, kSniffedBytes), std::ssize(bytes));
  // It is text to the sources, which may read it as lines.
  if (type.kind == FileKind::kText &&
      bytes.substr(0, 2 * kSniffedBytes).find("<svg") != bytes.npos)
    FailArgument("The data is not {}, but looks like an SVG drawing.",
                 expected);
  if (type.kind != FileKind::kUnknown && type.kind != FileKind::kText)
    FailArgument("The data is not {}, but looks like {}.", expected,
                 type.title);
  FailArgument("The data is not {}: it begins with {}.", expected,
               Quote(bytes.substr(0, 16)));
}

}  // namespace pipeline::internal
