#include "src/formats/csv/csv_syntax.h"

#include <algorithm>

namespace pipeline::internal {
namespace {

bool OpensCell(std::string_view before, const CsvDialect& dialect) {
  while (dialect.trim && !before.empty() && dialect.IsSpace(before.back())) {
    before.remove_suffix(1);
  }
  return before.empty() || before.back() == dialect.separator;
}

}  // namespace

std::string_view Trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

size_t ClosingQuote(ByteReader& in, size_t from, size_t limit) {
  while (from < limit) {
    const std::string_view bytes = in.Peek(from + 1).substr(0, limit);
    if (bytes.size() <= from) break;
    const size_t quote = FindAny(bytes, from, '"');
    if (quote == kNotFound) {
      from = bytes.size();
    } else if (in.Peek(quote + 2).substr(quote + 1).starts_with('"')) {
      from = quote + 2;
    } else {
      return quote;
    }
  }
  return kNotFound;
}

bool EndsCell(ByteReader& in, size_t at, const CsvDialect& dialect) {
  for (;; ++at) {
    const std::string_view bytes = in.Peek(at + 1);
    if (bytes.size() <= at) return true;
    const char c = bytes[at];
    if (!dialect.IsSpace(c)) return c == dialect.separator || IsLineEnd(c);
  }
}

size_t EndOfRow(ByteReader& in, size_t from, const CsvDialect& dialect,
                size_t limit) {
  if (!dialect.quoting) return Seek(in, from, '\n', '\r');
  for (size_t at = from;; ++at) {
    at = Seek(in, at, '\n', '\r', '"');
    if (at == kNotFound || in.Peek(0)[at] != '"') return at;
    if (!OpensCell(in.Peek(0).substr(from, at - from), dialect)) continue;
    const size_t close = ClosingQuote(in, at + 1, limit);
    if (close == kNotFound || !EndsCell(in, close + 1, dialect)) {
      return Seek(in, at, '\n', '\r');
    }
    at = close;
  }
}

std::string_view CsvCell::Unescaped(std::string& scratch) const {
  if (form != Form::kEscaped) return text;
  scratch.resize(text.size());
  return UnescapeTo(scratch.data());
}

std::string_view CsvCell::UnescapeTo(char* room) const {
  size_t size = 0;
  for (size_t from = 0; from < text.size();) {
    const size_t quote = std::min(text.find('"', from), text.size());
    size += text.copy(room + size, quote + 1 - from, from);
    from = quote + 2;
  }
  return {room, size};
}

CsvCell CellReader::NextQuotedOrTrimmed() {
  while (dialect_.trim && at_ < row_.size() && dialect_.IsSpace(row_[at_])) {
    ++at_;
  }
  if (!dialect_.quoting || !row_.substr(at_).starts_with('"')) {
    return {dialect_.trim ? Trimmed(TakeBare()) : TakeBare()};
  }
  const size_t begin = at_ + 1;
  CsvCell::Form form = CsvCell::Form::kQuoted;
  size_t close = FindAny(row_, begin, '"');
  while (close != kNotFound && row_.substr(close + 1).starts_with('"')) {
    form = CsvCell::Form::kEscaped;
    close = FindAny(row_, close + 2, '"');
  }
  if (close == kNotFound) {
    at_ = row_.size() + 1;
    return {row_.substr(begin - 1), CsvCell::Form::kUnclosed};
  }
  at_ = close + 1;
  if (at_ == row_.size() || row_[at_] == dialect_.separator) {
    ++at_;
  } else if (!Trimmed(TakeBare()).empty()) {
    return {row_.substr(begin - 1, at_ - begin), CsvCell::Form::kOverrun};
  }
  return {row_.substr(begin, close - begin), form};
}

}  // namespace pipeline::internal
