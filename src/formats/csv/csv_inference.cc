// Chooses a type for each column of CSV that has no feature.

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/base/fail.h"
#include "src/formats/csv/csv_source.h"

namespace pipeline::internal {
namespace {

// What the sample has in one column.
class CsvEvidence {
 public:
  void AddMissing() { ++missing_; }

  void Add(std::string_view text, const NumberStyle& style) {
    ++values_;
    std::optional<std::string_view> plain = text;
    if (style.decimal != '.' || text.starts_with(kMinusSign) ||
        FindAny(text, 0, ',', '\xa0', '\xaf', '\xbc', style.thousands) !=
            kNotFound) {
      plain = style.Plain(text, scratch_);
    }
    double number = 0;
    if (plain && FindAny(*plain, 0, 'x', 'X') == kNotFound &&
        ParseNumber(*plain, number)) {
      AddNumber(*plain, number);
    } else if (ParseBool(text)) {
      ++bools_;
    } else if (IsNumberInSomeStyle(text)) {
      ++doubtful_;
    } else if (IsSpoiledNumber(text)) {
      ++spoiled_;
    }
  }

  Feature Choose() const {
    if (values_ > 0 && bools_ == values_ && missing_ == 0)
      return {DType::kBool};
    const bool whole = floats_ == 0 && doubtful_ == 0 && missing_ == 0;
    const bool loses_digits = floats_ == 0 && (whole ? too_wide_ : wide_);
    if (!IsNumeric() || zero_padded_ || loses_digits) {
      return {DType::kText, {}, Tensor::Of("")};
    }
    if (whole) return {DType::kInt64};
    return {DType::kFloat64,
            {},
            Tensor::Of(std::numeric_limits<double>::quiet_NaN())};
  }

 private:
  void AddNumber(std::string_view plain, double number) {
    const std::string_view digits = plain.substr(IsDigit(plain[0]) ? 0 : 1);
    if (plain[0] == '.' || !std::ranges::all_of(digits, IsDigit)) {
      ++floats_;
      return;
    }
    ++integers_;
    int64_t integer = 0;
    zero_padded_ |= digits.size() > 1 && digits[0] == '0';
    wide_ |= std::fabs(number) >= 0x1p53;
    too_wide_ |= !ParseNumber(plain, integer);
  }

  // A few words among many numbers are mistakes, to be reported when they are
  // read, and no reason to turn the column into text. The same goes for a
  // single word, as in a row of units or totals.
  bool IsNumeric() const {
    const int64_t numbers = integers_ + floats_ + doubtful_;
    const int64_t others = values_ - numbers - spoiled_;
    if (others == 0) return numbers > 0;
    return doubtful_ == 0 && numbers >= 3 &&
           (20 * others <= numbers + others || others == 1);
  }

  int64_t missing_ = 0;
  int64_t values_ = 0;
  int64_t integers_ = 0;
  int64_t floats_ = 0;
  int64_t doubtful_ = 0;  // Numbers with marks that need an option.
  int64_t spoiled_ = 0;
  int64_t bools_ = 0;
  bool zero_padded_ = false;  // As postcodes are.
  bool wide_ = false;         // For float64.
  bool too_wide_ = false;     // For int64.
  std::string scratch_;
};

}  // namespace

ColumnSpecs CsvSource::InferSpecs() const {
  std::vector<CsvEvidence> evidence(names_.size());
  std::vector<CsvCell> cells;
  std::optional<std::string> doubt;
  // Even with nothing to infer, this checks the first file's columns.
  Sample([&](const Address& address, std::string_view row) {
    const File& file = FileAt(address.file);
    const CsvLayout& layout = file.format.layout();
    if (const auto quote = DoubtQuotes(address, row)) {
      doubt = fmt::format("{}: {}", Quote(FileName(address.file)), *quote);
      return false;
    }
    if (csv_.features.size() == names_.size()) {
      return layout.checks_quotes && layout.dialect.separator != ',';
    }
    cells.clear();
    for (CellReader reader(row, layout.dialect); !reader.done();) {
      cells.push_back(reader.Next());
    }
    if (cells.size() != layout.columns.size() || layout.RepeatsHeader(row)) {
      return true;
    }
    for (size_t i = 0; i < cells.size(); ++i) {
      if (file.field_of_column[i] >= names_.size()) continue;
      CsvEvidence& column = evidence[file.field_of_column[i]];
      const std::string_view text = Trimmed(cells[i].text);
      if (text.empty() || IsMissing(cells[i].text, true)) {
        column.AddMissing();
      } else {
        column.Add(text, layout.numbers);
      }
    }
    return true;
  });
  if (doubt) FailArgument("{}", *doubt);
  sample_has_empty_row_ = std::ranges::any_of(known_, [](const File* file) {
    return file != nullptr && file->format.met_empty_row();
  });
  ColumnSpecs specs;
  for (size_t i = 0; i < names_.size(); ++i) {
    const Feature* given = features_[i];
    specs.emplace_back(names_[i],
                       given != nullptr ? *given : evidence[i].Choose(),
                       given == nullptr);
  }
  return specs;
}

}  // namespace pipeline::internal
