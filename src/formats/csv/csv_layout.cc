#include "src/formats/csv/csv_layout.h"

#include <algorithm>
#include <set>
#include <utility>

#include "src/base/fail.h"
#include "src/base/string_reader.h"
#include "src/base/text.h"
#include "src/formats/csv/csv_preview.h"

namespace pipeline::internal {
namespace {

// These decide what a file's records are, so they must stay as they are.
constexpr size_t kRowsForSeparator = 48;
constexpr size_t kRowsForLayout = 256;
constexpr size_t kMinPreviewRows = 8;

std::vector<CsvLayout::Heading> Headings(std::vector<std::string> names) {
  std::vector<CsvLayout::Heading> headings;
  for (std::string& name : names) {
    const bool unnamed = name.empty();
    if (unnamed) name = fmt::format("column_{}", headings.size());
    headings.push_back({std::move(name), unnamed});
  }
  return headings;
}

std::vector<std::string> NamesIn(const PreviewRow& row) {
  std::vector<std::string> names;
  names.reserve(row.cells.size());
  std::string scratch;
  for (const CsvCell& cell : row.cells) {
    names.emplace_back(cell.Unescaped(scratch));
  }
  return names;
}

bool IsQuotedCell(const CsvCell& cell) {
  return cell.form != CsvCell::Form::kBare && !cell.malformed();
}

void NoteQuotes(std::span<const PreviewRow> rows, CsvLayout& layout) {
  for (const PreviewRow& row : rows) {
    if (row.broken || row.malformed ||
        row.cells.size() != layout.columns.size()) {
      continue;
    }
    for (const CsvCell& cell : row.cells) {
      if (cell.form == CsvCell::Form::kBare) {
        layout.has_bare_quotes |= cell.text.find('"') != kNotFound;
      } else if (cell.form == CsvCell::Form::kEscaped ||
                 cell.text.find(layout.dialect.separator) != kNotFound) {
        layout.shows_quoting = true;
      }
    }
  }
  if (layout.shows_quoting && layout.dialect.separator != '\t')
    layout.checks_quotes = false;
}

class LayoutDetector {
 public:
  LayoutDetector(const CsvHead& head, const ReadCsvOptions& options,
                 const std::vector<std::string>& wanted)
      : head_(head),
        options_(&options),
        wanted_(&wanted),
        has_header_(options.header.value_or(options.names.empty())),
        quoting_(options.quoting.value_or(true)),
        separator_(options.separator) {
    StringReader in(head.bytes);
    SkipTextHeader(in, options.encoding);
    for (int64_t i = 0; i < options.skip_lines && in.buffered() > 0; ++i) {
      SkipLine(in);
    }
    // Excel's way to name the separator.
    const std::string_view line = in.Peek(0).substr(0, Seek(in, 0, '\n', '\r'));
    if (line.size() == 5 && line.starts_with("sep=")) {
      if (!separator_) separator_ = line[4];
      SkipLine(in);
    }
    start_ = in.offset();
  }

  std::optional<CsvLayout> Detect() const {
    const CsvPreview preview = Preview(ChooseSeparator(), kRowsForLayout);
    const std::vector<PreviewRow>& rows = preview.rows();
    if (rows.size() < kMinPreviewRows && !head_.whole && !head_.final) {
      return std::nullopt;
    }
    CsvLayout layout;
    layout.dialect = {preview.separator(), quoting_};
    layout.data_offset = start_;
    layout.checks_quotes = !options_->quoting.has_value();
    if (rows.empty()) return layout;

    size_t first = 0;  // Of the rows of data.
    std::vector<std::string> names = options_->names;
    bool spaced = false;
    if (has_header_ || (!options_->header && NamesIn(rows[0]) == names)) {
      const PreviewRow& header = rows[has_header_ ? FindHeader(preview) : 0];
      first = &header - rows.data() + 1;
      if (names.empty()) names = CheckedNames(header);
      layout.data_offset = header.next;
      spaced = header.spaced;
      if (header.cells.size() > 1) layout.header = header.text;
      layout.checks_quotes &= std::ranges::none_of(header.cells, IsQuotedCell);
    } else {
      if (names.empty() && options_->columns.empty()) names = *wanted_;
      if (names.empty()) names.resize(preview.width());
      // One column's texts may well all begin with a space.
      spaced = preview.width() > 2 && rows.size() > 1 &&
               std::ranges::all_of(rows, &PreviewRow::spaced);
    }
    layout.dialect.trim = options_->trim.value_or(spaced);
    layout.has_line_breaks = std::ranges::any_of(rows, &PreviewRow::broken);
    layout.numbers = ChooseStyle(preview, first);
    layout.columns = Headings(std::move(names));
    const auto data = std::span(rows).subspan(first);
    NoteQuotes(data, layout);
    for (size_t i = 0; has_header_ && i < layout.columns.size(); ++i) {
      layout.columns[i].unused =
          layout.columns[i].unnamed &&
          std::ranges::all_of(data, [i](const PreviewRow& row) {
            return row.cells.size() <= i || row.cells[i].text.empty();
          });
    }
    return layout;
  }

 private:
  CsvPreview Preview(char separator, size_t rows) const {
    return {head_.bytes, head_.whole, start_, {separator, quoting_}, rows};
  }

  // The one that gives the wanted names, and then the most regular rows.
  char ChooseSeparator() const {
    if (separator_) return *separator_;
    char best = options_->decimal == ',' ? ';' : ',';
    std::pair<bool, double> best_score(false, 0);
    for (const char separator : {'\t', ';', ',', '|'}) {
      if (separator == options_->decimal) continue;
      const CsvPreview preview = Preview(separator, kRowsForSeparator);
      const std::optional<size_t> named = RowWithWantedNames(preview);
      const size_t width =
          named ? preview.rows()[*named].cells.size() : preview.width();
      const std::pair score(named || width == options_->names.size(),
                            preview.regularity());
      if (width > 1 && score > best_score) {
        best = separator;
        best_score = score;
      }
    }
    return best;
  }

  std::optional<size_t> RowWithWantedNames(const CsvPreview& preview) const {
    if (!has_header_ || wanted_->empty() || !options_->names.empty()) {
      return std::nullopt;
    }
    const size_t rows = std::min(preview.rows().size(),
                                 options_->skip_lines ? 1 : kRowsForSeparator);
    for (size_t row = 0; row < rows; ++row) {
      if (preview.rows()[row].cells.size() < wanted_->size()) continue;
      std::set<std::string> names;
      for (auto& heading : Headings(NamesIn(preview.rows()[row]))) {
        names.insert(std::move(heading.name));
      }
      if (std::ranges::all_of(
              *wanted_, [&](auto& name) { return names.contains(name); }) &&
          !preview.ContinuesTable(row)) {
        return row;
      }
    }
    return std::nullopt;
  }

  size_t FindHeader(const CsvPreview& preview) const {
    if (const auto named = RowWithWantedNames(preview)) return *named;
    const std::optional<size_t> found =
        options_->skip_lines ? 0 : preview.RowAfterCaptions();
    const PreviewRow& row = preview.rows()[found.value_or(0)];
    // If its width is wrong too, each row will say so.
    if (!found && row.cells.size() == preview.width()) {
      FailArgument(
          "Line {} has few cells that are filled, so it could be the header or "
          "a title. Give {}, the number of lines above the header.",
          LineOf(row), Option("skip_lines"));
    }
    if (!options_->header && preview.LooksLikeData(found.value_or(0))) {
      FailArgument(
          "Line {} should be the header, but has numbers like the rows below "
          "it. Give {} or the columns' names if it is data, and {} if it is "
          "not.",
          LineOf(row), Option("header=False"), Option("header=True"));
    }
    if (!options_->header && preview.LooksLikeTextData(found.value_or(0))) {
      FailArgument(
          "Line {} should be the header, but {} is like the rows below it. "
          "Give {} or the columns' names if it is data, and {} if it is not.",
          LineOf(row), Excerpt(row.text), Option("header=False"),
          Option("header=True"));
    }
    return found.value_or(0);
  }

  std::vector<std::string> CheckedNames(const PreviewRow& header) const {
    if (header.malformed) {
      FailArgument(
          "Line {} is the header, and its quotes do not pair up. Give {} if "
          "they are part of the names, or else the separator.",
          LineOf(header), Option("quoting=False"));
    }
    std::vector<std::string> names = NamesIn(header);
    for (size_t i = 0; i < names.size(); ++i) {
      if (IsUtf8(names[i])) continue;
      FailArgument("Line {}, column {}: {}", LineOf(header), i + 1, NotUtf8());
    }
    return names;
  }

  NumberStyle ChooseStyle(const CsvPreview& preview, size_t first) const {
    const std::optional<char> decimal = options_->decimal;
    const std::optional<char> thousands = options_->thousands;
    if (decimal) {
      return {*decimal, thousands.value_or(decimal == ',' ? '.' : ',')};
    }
    if (thousands == '.') return kCommaStyle;
    if (thousands == ',') return kPointStyle;
    const NumberStyle style = preview.StyleFrom(first);
    if (!thousands) return style;
    return {style.decimal != 0 ? style.decimal : ',', *thousands};
  }

  size_t LineOf(const PreviewRow& row) const {
    return 1 + CountLineEnds(head_.bytes.substr(0, row.begin));
  }

  CsvHead head_;
  const ReadCsvOptions* options_;
  const std::vector<std::string>* wanted_;
  bool has_header_;
  bool quoting_;
  std::optional<char> separator_;
  size_t start_ = 0;
};

}  // namespace

std::optional<CsvLayout> DetectLayout(const CsvHead& head,
                                      const ReadCsvOptions& options,
                                      const std::vector<std::string>& wanted) {
  return LayoutDetector(head, options, wanted).Detect();
}

void CheckCsvOptions(const ReadCsvOptions& options) {
  const auto check = [&](const char* name, std::optional<char> mark) {
    if (!mark) return;
    if (*mark == '\0' || static_cast<unsigned char>(*mark) > 127 ||
        IsLineEnd(*mark) || IsDigit(*mark) ||
        (*mark == '"' && options.quoting.value_or(true))) {
      FailArgument("The option {} cannot be {}.", name, Quote({&*mark, 1}));
    }
  };
  check("separator", options.separator);
  check("decimal", options.decimal);
  check("thousands", options.thousands);
  if (options.decimal && options.decimal == options.thousands) {
    FailArgument("The options decimal and thousands are the same mark.");
  }
  if (options.skip_lines.value_or(0) < 0) {
    FailArgument("skip_lines is {}, but cannot be negative.",
                 options.skip_lines.value_or(0));
  }
}

}  // namespace pipeline::internal
