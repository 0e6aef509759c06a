#include "src/formats/csv/csv_source.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "src/base/fail.h"
#include "src/text/json_parser.h"

namespace pipeline::internal {

CsvSource::CsvSource(OpInfo info, const Files& files,
                     const ReadCsvOptions& options)
    : TextSource(std::move(info), files, std::make_shared<CsvFormat>(options),
                 {options.compression, options.source}),
      csv_(options),
      wanted_(WantedNames(options.features, options.columns)),
      names_(wanted_),
      known_(this->files()->size()) {
  CheckCsvOptions(options);
  CheckJsonDepth(options.max_json_depth);
  for (int64_t file = 0; names_.empty() && file < std::ssize(known_); ++file) {
    try {
      for (const CsvLayout::Heading& heading : ReadLayout(file).columns) {
        if (!heading.unused) names_.push_back(heading.name);
      }
    } catch (const Error& error) {
      FailInFile(FileName(file), error);
    }
  }
  AddFeatureNames(options.features, names_);
  features_ = FindFeatures(csv_.features, names_);
  if (names_.empty()) {
    FailArgument("There are no columns to infer fields from in {}. Give {}.",
                 DataName(), Option("features"));
  }
}

CsvSource::~CsvSource() {
  for (const auto& file : known_) delete file.load();
}

// Version 1 kept rows of bare separators by default. Its states stay good
// unless the sample shows such a row, so only then does a state say that they
// are skipped. An index, which goes by the format's settings, must always know.
std::string CsvSource::Arguments() const {
  constexpr std::string_view kSkipping = ", skip_empty_rows=true,";
  std::string arguments = TextSource::Arguments();
  const size_t at = arguments.find(kSkipping);
  if (!csv_.skip_empty_rows && !sample_has_empty_row_ && at != kNotFound) {
    arguments.replace(at, kSkipping.size(), ", skip_empty_rows=false,");
  }
  return arguments;
}

Upgrade CsvSource::SinceVersion1() const {
  Upgrade upgrade = TextSource::SinceVersion1();
  if (csv_.skip_empty_rows.value_or(sample_has_empty_row_)) {
    upgrade.advice = "read_csv skip_empty_rows=False, if it did not have True";
  }
  // These settle what version 1 guessed. The next step has the fields' types.
  if (csv_.header == true) upgrade.options.emplace_back("header");
  if (csv_.missing) upgrade.options.emplace_back("missing");
  if (csv_.thousands == ',') upgrade.options.emplace_back("thousands");
  if (wanted_.empty() && !csv_.features.empty()) {
    upgrade.options.insert(upgrade.options.end(), {"columns", "features"});
  }
  return upgrade;
}

CsvLayout CsvSource::ReadLayout(int64_t file, Downloads* downloads) const {
  const auto pool = std::make_shared<BufferPool>(0);
  Stream stream(Info(file), options(), format(), {}, *pool, downloads);
  // Fixed sizes, so that the layout does not depend on how reads fall.
  std::string head;
  for (size_t size = size_t{32} << 10;; size *= 4) {
    stream.ReadHead(size + 1, head);
    const CsvHead part = {
        .bytes = std::string_view{head}.substr(0, size),
        .whole = head.size() <= size,
        .final = std::cmp_greater(size, options().source.max_line_bytes)};
    if (auto layout = DetectLayout(part, csv_, wanted_))
      return std::move(*layout);
  }
}

void CsvSource::MatchColumns(File& file) const {
  const CsvLayout& layout = file.format.layout();
  if (layout.columns.empty()) return;
  std::map<std::string_view, size_t> fields;
  for (const std::string& name : names_) fields.emplace(name, fields.size());
  std::vector<bool> found(names_.size());
  for (const CsvLayout::Heading& heading : layout.columns) {
    auto field = fields.find(heading.name);
    if (field == fields.end() && heading.unnamed) field = fields.find("");
    if (field != fields.end()) {
      if (found[field->second]) {
        FailArgument(
            "Two columns are called {}. Give {} for all columns, with {}.",
            Quote(field->first), Option("names"), Option("header=True"));
      }
      found[field->second] = true;
      file.field_of_column.push_back(field->second);
    } else if (wanted_.empty() && !heading.unused) {
      FailArgument(
          "The column {} is not in the file that the fields were inferred "
          "from. Name the fields that you want in {}.",
          Quote(heading.name), Option("features or columns", "columns"));
    } else {
      file.field_of_column.push_back(wanted_.empty() ? kMustBeEmpty
                                                     : kUnwanted);
    }
  }
  const bool none = std::ranges::find(found, true) == found.end();
  for (size_t i = 0; i < names_.size(); ++i) {
    if (found[i]) continue;
    const Feature* feature = features_[i];
    if (none || feature == nullptr || !feature->default_value) {
      FailArgument(
          "There is no column {}. The columns are {}. If those are not the "
          "header's names, give {}, {} or {}.",
          Quote(names_[i]),
          Join(layout.columns,
               [](const auto& each) { return Quote(each.name); }),
          Option("separator"), Option("skip_lines"), Option("names"));
    }
    file.absent_fields.push_back(i);
  }
}

const CsvSource::File& CsvSource::FileAt(int64_t file,
                                         Downloads* downloads) const {
  const File* known = known_[file].load();
  if (known != nullptr) return *known;
  // Tasks may not wait for each other, so two may both make it.
  auto made = std::make_unique<File>(csv_, ReadLayout(file, downloads),
                                     (*files())[file].size);
  MatchColumns(*made);
  return known_[file].compare_exchange_strong(known, made.get())
             ? *made.release()
             : *known;
}

bool CsvSource::IsMissing(std::string_view text, bool among_numbers) const {
  if (text.empty()) return true;
  if (csv_.missing) {
    return std::ranges::find(*csv_.missing, text) != csv_.missing->end();
  }
  return among_numbers && StandsForNoNumber(Trimmed(text));
}

}  // namespace pipeline::internal
