// Most text is normal already. So the table finds the runs of characters that
// may not be, and only those go to utf8proc. That also keeps it from applying
// rules that are newer than those of the `tokenizers` library.

#include "src/text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace pipeline::internal {

inline bool Normalizer::IsUnstable(char32_t code) const {
  return table_[code].Has(form_ == NormalForm::kNfc
                              ? CharInfo::kUnstableInNfc
                              : CharInfo::kUnstableInNfkc);
}

size_t Normalizer::FindUnstable(std::string_view text, size_t at) const {
  while (at < text.size()) {
    std::array<uint64_t, 2> bytes{};
    if (text.size() - at >= sizeof bytes) {
      std::memcpy(bytes.data(), &text[at], sizeof bytes);
      if (((bytes[0] | bytes[1]) & 0x8080808080808080) == 0) {
        at += sizeof bytes;
        continue;
      }
    }
    for (const size_t end = std::min(at + sizeof bytes, text.size());
         at < end;) {
      const DecodedChar next = DecodeChar(&text[at]);
      if (IsUnstable(next.code)) return at;
      at += next.size;
    }
  }
  return at;
}

std::string_view Normalizer::NormalizeRun(std::string_view run) {
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | UTF8PROC_COMPOSE |
      (form_ == NormalForm::kNfkc ? UTF8PROC_COMPAT : 0));
  codes_.clear();
  for (size_t at = 0; at < run.size();) {
    const DecodedChar next = DecodeChar(&run[at]);
    std::array<int32_t, 18> parts{};  // U+FDFA has the most.
    const auto count = utf8proc_decompose_char(next.code, parts.data(),
                                               parts.size(), options, nullptr);
    codes_.insert(codes_.end(), parts.begin(), parts.begin() + count);
    at += next.size;
  }
  // utf8proc's own sorting of marks takes quadratic time.
  const auto order = [](int32_t code) {
    return utf8proc_get_property(code)->combining_class;
  };
  for (auto mark = codes_.begin(); mark != codes_.end();) {
    const auto end = std::ranges::find(mark, codes_.end(), 0, order);
    if (!std::ranges::is_sorted(mark, end, {}, order))
      std::ranges::stable_sort(mark, end, {}, order);
    mark = end == codes_.end() ? end : end + 1;
  }
  codes_.push_back(0);  // Room for a terminator.
  const auto size =
      utf8proc_reencode(codes_.data(), std::ssize(codes_) - 1, options);
  return {reinterpret_cast<const char*>(codes_.data()),
          static_cast<size_t>(size)};
}

std::string_view Normalizer::Normalize(std::string_view text) {
  if (form_ == NormalForm::kNone) return text;
  result_.clear();
  edits_.clear();
  size_t copied = 0;
  for (size_t at = 0; (at = FindUnstable(text, at)) < text.size();) {
    TextRange run = {at, at};
    if (at > 0) {
      const size_t base = PreviousChar(text, at);
      if (table_[DecodeChar(&text[base]).code].Has(CharInfo::kComposes))
        run.begin = base;
    }
    while (at < text.size() && IsUnstable(DecodeChar(&text[at]).code))
      at += DecodeChar(&text[at]).size;
    run.end = at;
    const std::string_view normal = NormalizeRun(run.In(text));
    if (normal == run.In(text)) continue;
    result_ += text.substr(copied, run.begin - copied);
    edits_.push_back({run, {result_.size(), result_.size() + normal.size()}});
    result_ += normal;
    copied = at;
  }
  if (edits_.empty()) return text;
  return result_ += text.substr(copied);
}

TextRange Normalizer::Original(TextRange range) const {
  // Where the byte at `at` came from.
  const auto source = [this](size_t at) -> TextRange {
    const auto after = std::ranges::partition_point(
        edits_, [at](const Edit& edit) { return edit.to.begin <= at; });
    if (after == edits_.begin()) return {at, at + 1};
    const Edit& edit = *(after - 1);
    if (at < edit.to.end) return edit.from;
    const size_t from = edit.from.end + (at - edit.to.end);
    return {from, from + 1};
  };
  const size_t begin = source(range.begin).begin;
  return {begin, range.end > range.begin ? source(range.end - 1).end : begin};
}

}  // namespace pipeline::internal
