// Finding line ends and other marks in the bytes ahead, without advancing.
// Positions count from the reader's next byte.

#ifndef PIPELINE_TEXT_TEXT_SCAN_H_
#define PIPELINE_TEXT_TEXT_SCAN_H_

#include <bit>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

#include "pipeline/format.h"
#include "src/base/ascii.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace pipeline::internal {

inline constexpr size_t kNotFound = std::string_view::npos;

inline bool IsLineEnd(char c) { return c == '\n' || c == '\r'; }

// The first of the `marks` at or after `from`. Inline, since the distances are
// often too short to pay for a call.
template <typename... Marks>
size_t FindAny(std::string_view bytes, size_t from, Marks... marks) {
#ifdef __SSE2__
  // NOLINTBEGIN(portability-simd-intrinsics): the loop below does without.
  const auto find = [&](size_t at) {
    __m128i part;
    std::memcpy(&part, bytes.data() + at, sizeof(part));
    return static_cast<unsigned>(
        _mm_movemask_epi8((_mm_cmpeq_epi8(part, _mm_set1_epi8(marks)) | ...)));
  };
  for (; from + 32 <= bytes.size(); from += 32) {
    const unsigned found = find(from) | find(from + 16) << 16;
    if (found != 0) return from + std::countr_zero(found);
  }
  if (bytes.size() >= 32 && from < bytes.size()) {
    const size_t last = bytes.size() - 32;
    const unsigned found =
        (find(last) | find(last + 16) << 16) >> (from - last);
    return found != 0 ? from + std::countr_zero(found) : kNotFound;
  }
  // NOLINTEND(portability-simd-intrinsics)
#endif
  for (; from < bytes.size(); ++from) {
    if (((bytes[from] == marks) || ...)) return from;
  }
  return kNotFound;
}

// The same, reading on until one is found or the file ends. It asks for no more
// than it must, since what follows may be damaged.
template <typename... Marks>
size_t Seek(ByteReader& in, size_t from, Marks... marks) {
  while (true) {
    const std::string_view bytes = in.Peek(from + 1);
    if (bytes.size() <= from) return kNotFound;
    const size_t found = FindAny(bytes, from, marks...);
    if (found != kNotFound) return found;
    from = bytes.size();
  }
}

// What follows the LF, CRLF or CR at `end`; the file's end for kNotFound.
inline size_t AfterLineEnd(ByteReader& in, size_t end) {
  if (end == kNotFound) return in.buffered();
  if (in.Peek(0)[end] == '\n') return end + 1;
  return in.PeekBeforeDamage(end + 2).substr(end + 1).starts_with('\n')
             ? end + 2
             : end + 1;
}

// Advances past the line that ends at `end`, and returns it without its ending.
inline std::string_view TakeLine(ByteReader& in, size_t end) {
  const size_t next = AfterLineEnd(in, end);
  const std::string_view line = in.Peek(0).substr(0, end);
  in.Skip(next);
  return line;
}

// Advances past the next line end.
void SkipLine(ByteReader& in);

// The start of the first line from `from` on that holds more than spaces and
// tabs. The `separator` never counts as one of those.
size_t AfterBlankLines(ByteReader& in, size_t from, char separator = ',');

// The first byte from `from` on that is not white space. If there is none,
// where the file ends or damage begins.
size_t AfterJsonSpace(ByteReader& in, size_t from);

size_t CountLineEnds(std::string_view text);

// For messages: the start of a text, quoted.
std::string Excerpt(std::string_view text);
// The first byte that is no part of a UTF-8 character.
size_t FirstNonUtf8(std::string_view text);
// The message for that.
std::string NotUtf8();

// Skips a byte-order mark. If there is none and no `encoding` is given, throws
// InvalidArgument if NULs stand where UTF-16 and UTF-32 have them.
void SkipTextHeader(ByteReader& in, std::string_view encoding);

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TEXT_SCAN_H_
