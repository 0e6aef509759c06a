#include "src/formats/csv/csv_preview.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "pipeline/sniff.h"
#include "src/base/string_reader.h"

namespace pipeline::internal {
namespace {

// How far down a table may begin.
constexpr size_t kMaxCaptionRows = 32;

PreviewRow SplitPreviewRow(std::string_view text, const CsvDialect& dialect) {
  PreviewRow row;
  row.text = text;
  size_t spaces = 0;
  size_t tight = 0;
  for (CellReader cells(text, dialect); !cells.done();) {
    if (cells.position() > 0 && cells.position() < text.size()) {
      ++(text[cells.position()] == ' ' ? spaces : tight);
    }
    CsvCell& cell = row.cells.emplace_back(cells.Next());
    cell.text = Trimmed(cell.text);
    row.filled += cell.text.empty() ? 0 : 1;
    row.malformed |= cell.malformed();
  }
  row.broken = FindAny(text, 0, '\n', '\r') != kNotFound;
  row.spaced = spaces > 0 && tight == 0 && dialect.separator != ' ';
  return row;
}

using Texts = std::vector<std::string_view>;

template <typename Test>
bool MostPass(const Texts& values, const Test& test) {
  return 2 * std::ranges::count_if(values, test) > std::ssize(values);
}

// ".jpg" for "a.jpg", or empty.
std::string_view FileExtension(std::string_view text) {
  constexpr size_t kLongest = 5;
  const size_t dot = text.rfind('.');
  if (dot == kNotFound || dot == 0 || text.size() - dot > kLongest) return {};
  const std::string_view extension = text.substr(dot);
  return extension.size() > 2 && !IsDigit(extension[1]) && extension[1] != ' '
             ? extension
             : std::string_view();
}

bool IsPathOrUrl(std::string_view text) {
  return text.find("://") != kNotFound ||
         (text.find_first_of("/\\") != kNotFound &&
          !FileExtension(text).empty());
}

bool IsFileLike(std::string_view text, const Texts& below) {
  if (IsPathOrUrl(text)) return MostPass(below, IsPathOrUrl);
  const auto is_known = [](std::string_view name) {
    return TypeOfName(name).kind != FileKind::kUnknown;
  };
  if (is_known(text) && MostPass(below, is_known)) return true;
  const std::string_view extension = FileExtension(text);
  return !extension.empty() && MostPass(below, [&](std::string_view value) {
    return FileExtension(value) == extension;
  });
}

// "id_0" for "id_123".
std::string DigitPattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (!IsDigit(c) || !pattern.ends_with('0')) pattern += IsDigit(c) ? '0' : c;
  }
  return pattern;
}

// Such as "id_12", a date or a hash.
bool IsIdLike(std::string_view text, const Texts& below) {
  constexpr size_t kShortestHash = 16;
  if (std::ranges::none_of(text, IsDigit)) return false;
  const std::string pattern = DigitPattern(text);
  return MostPass(below, [&](std::string_view value) {
    return (text.size() >= kShortestHash && value.size() == text.size()) ||
           DigitPattern(value) == pattern;
  });
}

// One of a few values that recur, unlike the word "word" in a list of words.
bool IsLabelLike(std::string_view text, const Texts& below) {
  constexpr size_t kLongRun = 8;  // As in a file that is sorted by its labels.
  const std::set<std::string_view> distinct(below.begin(), below.end());
  return distinct.contains(text) &&
         4 * distinct.size() < 3 * (below.size() + 1) &&
         (distinct.size() > 1 || below.size() >= kLongRun);
}

bool IsSentence(std::string_view text) {
  constexpr ptrdiff_t kManySpaces = 5;
  return text.ends_with('.') || text.ends_with('!') || text.ends_with('?') ||
         text.ends_with("\u3002") ||
         std::ranges::count(text, ' ') >= kManySpaces;
}

// Whether the commas of a number in kPointStyle cannot be those of a list, as
// in "101,205": a fraction follows, or a group begins with a zero.
bool ShowsThousands(std::string_view number) {
  return number.find(',') != kNotFound &&
         (number.find('.') != kNotFound || number.find(",0") != kNotFound);
}

}  // namespace

CsvPreview::CsvPreview(std::string_view bytes, bool whole, size_t from,
                       CsvDialect dialect, size_t max_rows)
    : separator_(dialect.separator) {
  dialect.trim = true;
  StringReader in(bytes);
  in.Skip(from);
  while (rows_.size() < max_rows) {
    const size_t gap = in.Skip(AfterBlankLines(in, 0, separator_));
    if (in.buffered() == 0) break;
    const size_t begin = in.offset();
    const std::string_view text = TakeLine(in, EndOfRow(in, 0, dialect));
    if (in.exhausted() && !whole) break;
    PreviewRow row = SplitPreviewRow(text, dialect);
    row.begin = begin;
    row.next = in.offset();
    row.after_gap = gap > 0 || (!rows_.empty() && rows_.back().filled == 0);
    rows_.push_back(std::move(row));
  }
  Measure();
}

void CsvPreview::Measure() {
  // What stands above a gap may be longer than a small table below it.
  const auto gap = std::ranges::find_if(
      rows_, [](auto& row) { return row.after_gap && row.filled > 1; });
  const bool captioned = gap != rows_.end() && gap + 1 != rows_.end() &&
                         std::all_of(rows_.begin(), gap, [&](auto& row) {
                           return row.filled < gap->filled;
                         });
  const std::span<const PreviewRow> table(captioned ? gap : rows_.begin(),
                                          rows_.end());
  std::map<size_t, size_t> counts;
  for (const PreviewRow& row : table) {
    counts[row.cells.size()] += row.malformed ? 0 : 1;
  }
  size_t max_count = 0;
  for (const auto& [width, count] : counts) {
    if (count < max_count) continue;
    max_count = count;
    width_ = width;
    regularity_ =
        static_cast<double>(count) / static_cast<double>(table.size());
  }
}

Texts CsvPreview::ValuesFrom(size_t row, size_t column) const {
  Texts values;
  for (; row < rows_.size(); ++row) {
    const std::vector<CsvCell>& cells = rows_[row].cells;
    if (column < cells.size() && !StandsForNoNumber(cells[column].text)) {
      values.push_back(cells[column].text);
    }
  }
  return values;
}

bool CsvPreview::HasNumbersBelow(size_t row, size_t column) const {
  const Texts values = ValuesFrom(row + 1, column);
  return !values.empty() && std::ranges::all_of(values, IsNumberInSomeStyle);
}

bool CsvPreview::HasNameAboveNumbers(size_t row) const {
  const std::vector<CsvCell>& cells = rows_[row].cells;
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::string_view text = cells[column].text;
    if (!StandsForNoNumber(text) && !IsNumberInSomeStyle(text) &&
        HasNumbersBelow(row, column)) {
      return true;
    }
  }
  return false;
}

bool CsvPreview::LooksLikeData(size_t row) const {
  const std::vector<CsvCell>& cells = rows_[row].cells;
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::string_view text = cells[column].text;
    // A column may be called "inf" or "nan".
    if (std::ranges::any_of(text, IsDigit) && IsNumberInSomeStyle(text) &&
        (row + 1 == rows_.size() || HasNumbersBelow(row, column))) {
      return !HasNameAboveNumbers(row);
    }
  }
  return false;
}

bool CsvPreview::LooksLikeTextData(size_t row) const {
  if (HasNameAboveNumbers(row)) return false;
  const std::vector<CsvCell>& cells = rows_[row].cells;
  bool sentences = true;
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::string_view text = cells[column].text;
    Texts below;
    for (const PreviewRow& other : std::span(rows_).subspan(row + 1)) {
      // A header that comes again has an error of its own.
      if (column < other.cells.size() && !other.cells[column].text.empty() &&
          (cells.size() == 1 || !other.text.ends_with(rows_[row].text))) {
        below.push_back(other.cells[column].text);
      }
    }
    if (IsFileLike(text, below) || IsIdLike(text, below) ||
        IsLabelLike(text, below)) {
      return true;
    }
    sentences = sentences && IsSentence(text) && MostPass(below, IsSentence);
  }
  return sentences;
}

std::optional<size_t> CsvPreview::RowAfterCaptions() const {
  size_t fullest = 0;
  for (const PreviewRow& row : rows_) {
    if (row.cells.size() == width_) fullest = std::max(fullest, row.filled);
  }
  const auto is_comment = [&](const PreviewRow& row) {
    return row.filled == 0 ||
           (row.cells[0].text.starts_with('#') && row.cells.size() != width_);
  };
  const auto is_caption = [&](const PreviewRow& row) {
    return is_comment(row) ||
           (!row.cells[0].text.empty() && row.filled < fullest &&
            row.filled <= std::max<size_t>(2, width_ / 2));
  };
  const auto end =
      rows_.begin() + std::min<ptrdiff_t>(std::ssize(rows_), kMaxCaptionRows);
  const auto header = std::find_if_not(rows_.begin(), end, is_caption);
  if (header == end || header == rows_.begin()) return 0;
  const size_t row = header - rows_.begin();
  if (std::all_of(rows_.begin(), header, is_comment)) return row;
  if (HasNameAboveNumbers(row) || (IsSetApart(row) && !LooksLikeData(row)))
    return row;
  return std::nullopt;
}

bool CsvPreview::IsSetApart(size_t row) const {
  return rows_[row].after_gap &&
         (row + 1 == rows_.size() || !rows_[row + 1].after_gap);
}

bool CsvPreview::ContinuesTable(size_t row) const {
  const PreviewRow& own = rows_[row];
  if (IsSetApart(row) || HasNameAboveNumbers(row)) return false;
  // One line above a single column may be its title.
  if (row == 1 && own.cells.size() == 1) return false;
  const auto above = std::span(rows_).first(row);
  return std::ranges::any_of(above, [&](const PreviewRow& other) {
    return other.cells.size() == own.cells.size() &&
           other.filled >= own.filled && !other.cells[0].text.starts_with('#');
  });
}

NumberStyle CsvPreview::StyleFrom(size_t row) const {
  bool point = false;
  bool comma = false;
  bool grouped = false;
  bool thousands = false;
  for (size_t column = 0; column < width_; ++column) {
    Texts values = ValuesFrom(row, column);
    const size_t all = values.size();
    std::erase_if(values, [](auto v) { return !IsNumberInSomeStyle(v); });
    if (2 * values.size() <= all) continue;
    size_t with_comma = 0;
    for (const std::string_view value : values) {
      if (value.find_first_of(".,") == kNotFound) continue;
      point |= !kCommaStyle.Reads(value);
      comma |= !kPointStyle.Reads(value);
      thousands |= ShowsThousands(value);
      with_comma += value.find(',') != kNotFound ? 1 : 0;
    }
    // Such as 776 and 1,058.
    grouped |= with_comma > 0 && with_comma < values.size();
  }
  // Only where semicolons separate is a decimal comma likelier than a list.
  if (separator_ == ';') {
    if (point == comma) return {.decimal = 0};
    if (comma) return kCommaStyle;
  }
  return thousands && !comma && (point || (grouped && separator_ == ','))
             ? kPointStyle
             : NumberStyle{};
}

}  // namespace pipeline::internal
