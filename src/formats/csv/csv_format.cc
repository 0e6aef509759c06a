// A line may be a row, or part of a quoted cell. Synchronize() reads on under
// both assumptions, and believes the one that meets fewer faults.
// Stray quotes can mislead it, and so can a cell of over 1 MiB whose lines all
// look like the file's rows. The piece before then runs past the false start,
// and the error asks for split_files=False.

#include "src/formats/csv/csv_format.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

// Lines that look like rows are taken for rows unless a quoted cell ends before
// the end of the next region of this size. Regions are larger in a file that is
// known to have cells of several lines.
constexpr size_t kCsvRegionBytes = size_t{1} << 20;
// How many bytes of such lines are checked.
constexpr size_t kCsvCheckedBytes = size_t{2} << 10;

// A fault that no writer makes costs more than one that careless writers make.
constexpr int64_t kStrayQuoteCost = 1;
constexpr int64_t kWrongWidthCost = 2;
constexpr int64_t kMalformedCost = 4;
constexpr int64_t kDecisiveCost = 16;

}  // namespace

// Parses rows from one assumed starting point, and adds up the cost of their
// faults.
class CsvFormat::Hypothesis {
 public:
  Hypothesis(ByteReader& in, const CsvFormat& format, size_t from)
      : in_(&in),
        layout_(&format.layout_),
        limit_(format.max_line_bytes_ + kCsvRegionBytes),
        at_(from) {}

  size_t at() const { return at_; }
  int64_t cost() const { return cost_; }
  bool ended() const { return in_->Peek(at_ + 1).size() <= at_; }

  void PassRow() {
    at_ = AfterBlankLines(*in_, at_, layout_->dialect.separator);
    if (ended()) return;
    if (PassCells() != layout_->columns.size()) cost_ += kWrongWidthCost;
  }
  // From just after a closing quote.
  void PassRestOfRow() {
    if (PassCells() > layout_->columns.size()) cost_ += kWrongWidthCost;
  }

 private:
  size_t PassCells() {
    const size_t end = EndOfRow(*in_, at_, layout_->dialect, limit_);
    const size_t next = AfterLineEnd(*in_, end);
    CellReader cells(in_->Peek(0).substr(0, end).substr(at_), layout_->dialect);
    at_ = next;
    size_t count = 0;
    for (; !cells.done(); ++count) {
      const CsvCell cell = cells.Next();
      if (cell.malformed()) {
        cost_ += kMalformedCost;
      } else if (cell.form == CsvCell::Form::kBare &&
                 FindAny(cell.text, 0, '"') != kNotFound) {
        cost_ += kStrayQuoteCost;
      }
    }
    return count;
  }

  ByteReader* in_;
  const CsvLayout* layout_;
  size_t limit_;
  size_t at_;
  int64_t cost_ = 0;
};

CsvFormat::CsvFormat(const ReadCsvOptions& options, CsvLayout layout,
                     int64_t file_size)
    : layout_(std::move(layout)),
      encoding_(options.encoding),
      has_header_(options.header.value_or(options.names.empty())),
      skip_empty_rows_(SkipsEmptyRows(options)),
      max_line_bytes_(options.source.max_line_bytes),
      region_bytes_(layout_.has_line_breaks ? 16 * kCsvRegionBytes
                                            : kCsvRegionBytes),
      unquoted_(file_size / region_bytes_ + 1) {}

bool CsvFormat::SkipsEmptyRows(const ReadCsvOptions& options) {
  if (options.skip_empty_rows) return *options.skip_empty_rows;
  const Features& features = options.features;
  const bool infers =
      features.empty() || options.columns.size() > features.size() ||
      (options.columns.size() == 1 && options.columns[0] == "*");
  return infers || std::ranges::any_of(features, [](const auto& named) {
           const Feature& feature = named.second;
           return !feature.default_value && feature.shape.empty() &&
                  feature.dtype != DType::kJson;
         });
}

std::string CsvFormat::Describe(const ReadCsvOptions& options) {
  const auto show = [](const auto& option) {
    return option ? Quote(fmt::format("{}", *option)) : "auto";
  };
  return fmt::format(
      "separator={}, header={}, names=[{}], columns=[{}], features=[{}], "
      "skip_lines={}, skip_empty_rows={}, "
      "quoting={}, trim={}, decimal={}, thousands={}, missing=[{}], "
      "encoding={}",
      show(options.separator), show(options.header), Join(options.names, Quote),
      Join(options.columns, Quote),
      Join(options.features,
           [](const auto& named) { return Quote(named.first); }),
      show(options.skip_lines), SkipsEmptyRows(options),
      options.quoting.value_or(true), show(options.trim), show(options.decimal),
      show(options.thousands),
      options.missing ? Join(*options.missing, Quote) : "auto",
      options.encoding);
}

void CsvFormat::SkipHeader(ByteReader& in) const {
  in.Skip(layout_.data_offset);
}

void CsvFormat::SkipGap(ByteReader& in) const {
  const CsvDialect& dialect = layout_.dialect;
  if (const std::string_view ahead = in.Peek(0);
      !ahead.empty() && ahead[0] > ' ' && ahead[0] != dialect.separator) {
    return;
  }
  in.Skip(AfterBlankLines(in, 0, dialect.separator));
  for (size_t at = 0; skip_empty_rows_;) {
    const std::string_view bytes = in.PeekBeforeDamage(at + 1);
    const bool ended = bytes.size() <= at;
    if (ended || IsLineEnd(bytes[at])) {
      if (at > 0) met_empty_row_ = true;
      in.Skip(std::exchange(at, 0) + (ended ? 0 : 1));
      if (ended) return;
    } else if (bytes[at] == dialect.separator || dialect.IsSpace(bytes[at])) {
      ++at;
    } else {
      return;
    }
  }
}

std::optional<std::string_view> CsvFormat::Next(ByteReader& in) const {
  const size_t end = EndOfRow(in, 0, layout_.dialect);
  if (in.buffered() == 0) return std::nullopt;
  return TakeLine(in, end);
}

size_t CsvFormat::EndOfOpenCell(ByteReader& in) const {
  Hypothesis rows(in, *this, 0);
  while (rows.at() < kCsvCheckedBytes && rows.cost() == 0 && !rows.ended()) {
    rows.PassRow();
  }
  if (rows.cost() > 0) return ClosingQuote(in, 0, max_line_bytes_);

  const size_t offset = in.offset();
  const size_t region = std::min(offset / region_bytes_, unquoted_.size() - 1);
  const size_t reach = 2 * region_bytes_ - offset % region_bytes_;
  if (std::cmp_less_equal(reach, unquoted_[region].load())) return kNotFound;
  const size_t close = ClosingQuote(in, 0, std::min(reach, max_line_bytes_));
  if (close == kNotFound && reach <= max_line_bytes_ &&
      in.Peek(0).substr(0, reach).find('"') == kNotFound) {
    unquoted_[region] = static_cast<int32_t>(reach);
  }
  return close;
}

void CsvFormat::Synchronize(ByteReader& in) const {
  SkipLine(in);
  if (!layout_.dialect.quoting) return;
  const size_t close = EndOfOpenCell(in);
  if (close == kNotFound || !EndsCell(in, close + 1, layout_.dialect)) return;

  Hypothesis outside(in, *this, 0);
  Hypothesis inside(in, *this, close + 1);
  inside.PassRestOfRow();
  const size_t next_row = inside.at();
  while (outside.at() != inside.at() &&
         std::abs(outside.cost() - inside.cost()) < kDecisiveCost) {
    Hypothesis& behind = outside.at() < inside.at() ? outside : inside;
    if (behind.at() > next_row + kCsvRegionBytes) break;
    behind.PassRow();
  }
  if (inside.cost() < outside.cost()) in.Skip(next_row);
}

}  // namespace pipeline::internal
