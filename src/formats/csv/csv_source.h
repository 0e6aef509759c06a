// The rows of CSV files, each of which has its own dialect and order of
// columns.

#ifndef PIPELINE_FORMATS_CSV_CSV_SOURCE_H_
#define PIPELINE_FORMATS_CSV_CSV_SOURCE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/tables.h"
#include "src/formats/csv/csv_format.h"
#include "src/formats/lines/text_source.h"

namespace pipeline::internal {

class CsvSource : public TextSource {
 public:
  static constexpr size_t kUnwanted = SIZE_MAX;
  static constexpr size_t kMustBeEmpty = SIZE_MAX - 1;

  struct File {
    File(const ReadCsvOptions& options, CsvLayout layout, int64_t size)
        : format(options, std::move(layout), size) {}

    CsvFormat format;
    std::vector<size_t> field_of_column;  // Or kUnwanted or kMustBeEmpty.
    std::vector<size_t> absent_fields;    // They have defaults.
  };

  CsvSource(OpInfo info, const Files& files, const ReadCsvOptions& options);
  ~CsvSource() override;

  std::string Arguments() const override;
  Upgrade SinceVersion1() const override;
  const Format& FormatOf(int64_t file, Downloads* downloads) const override {
    return FileAt(file, downloads).format;
  }
  // The first call for a file reads its head. Throws InvalidArgument if it
  // lacks a field.
  const File& FileAt(int64_t file, Downloads* downloads = nullptr) const;

  const ReadCsvOptions& csv() const { return csv_; }
  // The fields' names.
  const std::vector<std::string>& names() const { return names_; }

  // The features, and types from the sample for the other names.
  ColumnSpecs InferSpecs() const;
  // Whether a cell stands for no value.
  bool IsMissing(std::string_view text, bool among_numbers) const;
  // Describes the row's first quote that puts the whole file's quoting in
  // doubt. Dropping that row is no cure, since others may have lost quotes that
  // were text.
  std::optional<std::string> DoubtQuotes(const Address& address,
                                         std::string_view row) const;

 private:
  CsvLayout ReadLayout(int64_t file, Downloads* downloads = nullptr) const;
  void MatchColumns(File& file) const;

  ReadCsvOptions csv_;
  std::vector<std::string> wanted_;  // The names that the options ask for.
  std::vector<std::string> names_;
  std::vector<const Feature*> features_;  // One per name, or null.
  mutable std::vector<std::atomic<const File*>> known_;
  mutable std::atomic<bool> sample_has_empty_row_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_CSV_CSV_SOURCE_H_
