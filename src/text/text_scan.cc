#include "src/text/text_scan.h"

#include <algorithm>

#include "src/base/fail.h"
#include "src/base/text.h"

namespace pipeline::internal {

void SkipLine(ByteReader& in) {
  // A buffer at a time, so that the rest of a long line is not held.
  for (std::string_view bytes = in.Peek(1); !bytes.empty();
       bytes = in.Peek(1)) {
    const size_t end = FindAny(bytes, 0, '\n', '\r');
    if (end == kNotFound) {
      in.Skip(bytes.size());
      continue;
    }
    in.Skip(end);
    in.Skip(AfterLineEnd(in, 0));
    return;
  }
}

size_t AfterBlankLines(ByteReader& in, size_t from, char separator) {
  for (size_t at = from;; ++at) {
    const std::string_view bytes =
        at < in.buffered() ? in.Peek(0) : in.PeekBeforeDamage(at + 1);
    if (bytes.size() <= at) return at;
    const char c = bytes[at];
    if (IsLineEnd(c)) {
      from = at + 1;
    } else if ((c != ' ' && c != '\t') || c == separator) {
      return from;
    }
  }
}

size_t AfterJsonSpace(ByteReader& in, size_t from) {
  while (true) {
    const std::string_view bytes = in.PeekBeforeDamage(from + 1);
    if (bytes.size() <= from) return from;
    from = bytes.find_first_not_of(kWhiteSpace, from);
    if (from != kNotFound) return from;
    from = bytes.size();
  }
}

size_t CountLineEnds(std::string_view text) {
  size_t count = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    count += IsLineEnd(text[at]) && text.substr(at, 2) != "\r\n" ? 1 : 0;
  }
  return count;
}

std::string Excerpt(std::string_view text) {
  size_t size = 40;
  if (text.size() <= size) return Quote(text);
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return Quote(text.substr(0, size)) + "...";
}

size_t FirstNonUtf8(std::string_view text) {
  const std::string mended = ToUtf8(text);
  return std::ranges::mismatch(text, mended).in1 - text.begin();
}

std::string NotUtf8() {
  return fmt::format("The text is not UTF-8. Give its encoding, such as {}.",
                     Option("encoding='cp1252'"));
}

void SkipTextHeader(ByteReader& in, std::string_view encoding) {
  constexpr size_t kChecked = size_t{4} << 10;
  const std::string_view start = in.PeekBeforeDamage(4);
  in.Skip(start.size() - WithoutByteOrderMark(start).size());
  if (in.offset() > 0 || !encoding.empty()) return;
  const std::string_view head =
      in.PeekBeforeDamage(kChecked).substr(0, kChecked);
  // In the first character, or in a line end.
  for (size_t at = head.find('\0'); at != kNotFound;
       at = head.find('\0', at + 1)) {
    if (at < 2 || IsLineEnd(head[at - 1]) ||
        (at + 1 < head.size() && IsLineEnd(head[at + 1]))) {
      FailArgument(
          "Byte {} is a NUL, as in UTF-16 or UTF-32 without a byte-order mark. "
          "If the file is text, give its encoding, such as {}, 'utf-16-be' or, "
          "to keep the NULs, 'utf-8'.",
          at, Option("encoding='utf-16-le'"));
    }
  }
}

}  // namespace pipeline::internal
