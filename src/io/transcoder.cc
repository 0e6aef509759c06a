#include "src/io/transcoder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/text.h"

namespace pipeline::internal {
namespace {

struct WideEncoding {
  const char* name;
  std::string_view mark;
};

constexpr std::array<WideEncoding, 4> kWideEncodings = {{
    {"UTF-32LE", {"\xff\xfe\0\0", 4}},
    {"UTF-32BE", {"\0\0\xfe\xff", 4}},
    {"UTF-16LE", "\xff\xfe"},
    {"UTF-16BE", "\xfe\xff"},
}};

iconv_t OpenConverter(const std::string& given) {
  std::string name = Lowered(given);
  // iconv's own turns each backslash into a yen sign, even in a JSON escape.
  if (name == "shift_jis" || name == "shift-jis" || name == "sjis") {
    name = "cp932";
  }
  // Python punctuates these in ways of its own, and iconv needs no punctuation.
  if (name.starts_with("utf") || name.starts_with("iso2022") ||
      name == "euc_jp" || name == "euc_kr") {
    std::erase_if(name, [](char c) { return c == '-' || c == '_'; });
  }
  if (name == "euc_jisx0213") name = "euc-jisx0213";
  iconv_t converter = iconv_open("UTF-8", name.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    FailArgument("There is no encoding {}. `iconv -l` lists them.",
                 Quote(given));
  }
  return converter;
}

}  // namespace

std::string EncodingOf(std::string_view head, const std::string& declared) {
  if (WithoutByteOrderMark(head).size() < head.size()) return "";
  for (const WideEncoding& encoding : kWideEncodings) {
    if (head.starts_with(encoding.mark)) return encoding.name;
  }
  return EqualsLowered(declared, "utf-8") ? "" : declared;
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
  constexpr size_t kMaxGrowth = 12;  // In TSCII, a byte can be four letters.
  if (invalid_) {
    Fail(Code::kDataLoss, "The text is not valid {} at its byte {}.", encoding_,
         consumed_);
  }
  input_.resize(kChunk);
  const size_t got = source_(std::span(input_).subspan(held_));
  held_ += got;
  output_.resize(std::max(output_.size(), (held_ + 1) * kMaxGrowth));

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
