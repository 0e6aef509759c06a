#include "src/io/transcoder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "src/core/ascii.h"
#include "src/core/fail.h"
#include "src/core/tensors.h"

namespace pipeline::internal {
namespace {

struct WideEncoding {
  const char* name;
  std::string_view mark;
  size_t low;  // Where a code unit has its lowest byte.
};

constexpr std::array<WideEncoding, 4> kWideEncodings = {{
    {"UTF-32LE", {"\xff\xfe\0\0", 4}, 0},
    {"UTF-32BE", {"\0\0\xfe\xff", 4}, 3},
    {"UTF-16LE", "\xff\xfe", 0},
    {"UTF-16BE", "\xfe\xff", 1},
}};

// Without a mark: mostly wide ASCII, or else wide line breaks in what is no
// other text. UTF-8 with stray NULs is neither.
bool LooksWide(std::string_view head, const WideEncoding& encoding) {
  const size_t width = encoding.mark.size();
  size_t ascii = 0;
  ptrdiff_t breaks = 0;
  for (size_t at = 0; at + width <= head.size(); at += width) {
    const std::string_view unit = head.substr(at, width);
    const size_t first = unit.find_first_not_of('\0');
    if (first == std::string_view::npos) return false;
    if (first != encoding.low || unit.find_last_not_of('\0') != first) continue;
    ++ascii;
    breaks += unit[first] == '\n' || unit[first] == '\r' ? 1 : 0;
  }
  if (ascii >= 2 && 3 * ascii >= 2 * (head.size() / width)) return true;
  const auto is_control = [](char c) { return c > '\0' && c < '\t'; };
  return 2 * breaks > std::count(head.begin(), head.end(), '\n') &&
         (!IsUtf8(head) || std::any_of(head.begin(), head.end(), is_control));
}

// Python and iconv put other marks between the parts of a name.
iconv_t OpenConverter(std::string name) {
  const std::string given = name;
  // iconv's own turns each backslash into a yen sign, even in a JSON escape.
  for (const char* alias : {"shift_jis", "shift-jis", "sjis"}) {
    if (EqualsLowered(given, alias)) name = "CP932";
  }
  for (int spelling = 0; spelling < 3; ++spelling) {
    if (spelling == 1) std::replace(name.begin(), name.end(), '_', '-');
    if (spelling == 2) std::erase(name, '-');
    iconv_t converter = iconv_open("UTF-8", name.c_str());
    if (reinterpret_cast<intptr_t>(converter) != -1) return converter;
  }
  FailArgument("There is no encoding {}. `iconv -l` lists them.", Quote(given));
}

}  // namespace

std::string EncodingOf(std::string_view head, const std::string& declared) {
  if (head.starts_with(kByteOrderMark)) return "";
  for (const WideEncoding& encoding : kWideEncodings) {
    if (head.starts_with(encoding.mark)) return encoding.name;
  }
  if (declared == "UTF-8" || declared == "utf-8") return "";
  if (!declared.empty() || head.find('\0') == std::string_view::npos) {
    return declared;
  }
  for (const WideEncoding& encoding : kWideEncodings) {
    if (LooksWide(head, encoding)) return encoding.name;
  }
  return "";
}

Transcoder::Transcoder(std::string encoding, Source source)
    : encoding_(std::move(encoding)),
      source_(std::move(source)),
      converter_(OpenConverter(encoding_)) {}

size_t Transcoder::Read(std::span<char> out) {
  while (unread_.empty() && !ended_) Convert();
  const size_t count = unread_.copy(out.data(), out.size());
  unread_.remove_prefix(count);
  offset_ += static_cast<int64_t>(count);
  return count;
}

void Transcoder::Convert() {
  constexpr size_t kChunk = size_t{64} << 10;
  constexpr size_t kMostGrowth = 12;  // In TSCII, a byte can be four letters.
  if (invalid_) {
    Fail(Code::kDataLoss, "The text is not valid {} at its byte {}.", encoding_,
         consumed_);
  }
  input_.resize(kChunk);
  const size_t got = source_(std::span(input_).subspan(held_));
  held_ += got;
  output_.resize(std::max(output_.size(), (held_ + 1) * kMostGrowth));

  char* in = input_.data();
  char* out = output_.data();
  size_t room = output_.size();
  const bool stopped =
      iconv(converter_, &in, &held_, &out, &room) == static_cast<size_t>(-1);
  // EINVAL is a character whose end is yet to be read.
  invalid_ = stopped && (errno != EINVAL || got == 0);
  ended_ = got == 0 && !invalid_;
  // Some encodings hold a letter back, in case an accent follows.
  if (ended_) iconv(converter_, nullptr, nullptr, &out, &room);
  consumed_ += in - input_.data();
  std::memmove(input_.data(), in, held_);
  unread_ = {output_.data(), output_.size() - room};
  ended_ = ended_ && unread_.empty();
}

}  // namespace pipeline::internal
