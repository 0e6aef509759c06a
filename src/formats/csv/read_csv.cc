#include <algorithm>
#include <memory>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "pipeline/tables.h"
#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/engine/transform_op.h"
#include "src/formats/csv/csv_source.h"
#include "src/formats/registry/registry.h"
#include "src/text/json_parser.h"

namespace pipeline {
namespace internal {
namespace {

// Whether a whole number has digits that its inferred type cannot keep.
bool LosesDigits(std::string_view text, const ColumnSpec& spec) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const bool padded = text.size() > 1 && text[0] == '0' && IsDigit(text[1]);
  const bool large = text.size() > 15 && spec.field.dtype == DType::kFloat64;
  return (padded || large) && spec.inferred &&
         std::ranges::all_of(text, IsDigit) && (padded || IsWideInteger(text));
}

// Puts the cells of a block's rows into its columns.
class CsvRowParser {
 public:
  CsvRowParser(const CsvSource& source, TableBuilder& table)
      : source_(&source),
        table_(&table),
        has_markers_(source.csv().missing.has_value()) {}

  void Parse(size_t row, const Address& address) {
    text_ = table_->Record(row);
    address_ = &address;
    file_ = &source_->FileAt(address.file);
    layout_ = &file_->format.layout();
    checked_utf8_ = false;
    checks_quotes_ = layout_->checks_quotes;
    const std::span<TableColumn> columns = table_->columns();
    CellReader cells(text_, layout_->dialect);
    column_ = position_ = 0;
    if (layout_->RepeatsHeader(text_)) {
      Throw(
          fmt::format("The row repeats the header, as where files were joined. "
                      "Read them one by one, or drop such rows with {}.",
                      Option("skip_errors")));
    }
    for (const size_t field : file_->field_of_column) {
      if (cells.done()) RefuseWidth();
      position_ = cells.position();
      const CsvCell cell = cells.Next();
      if (cell.form != CsvCell::Form::kBare) {
        CheckQuotes();
        if (cell.malformed()) RefuseQuotes(cell);
      }
      if (field < columns.size()) {
        Store(cell, columns[field], row);
      } else if (field == CsvSource::kMustBeEmpty &&
                 !Trimmed(cell.text).empty()) {
        Refuse(fmt::format(
            "This column has no name, and was left out since it is empty in "
            "the first rows. Name the fields that you want in {}.",
            Option("features or columns", "columns")));
      }
      ++column_;
    }
    if (!cells.done()) RefuseWidth();
    for (const size_t field : file_->absent_fields)
      columns[field].SetFallback(row);
  }

 private:
  void Store(const CsvCell& cell, TableColumn& column, size_t row) {
    if (cell.text.empty() ||
        (has_markers_ && source_->IsMissing(cell.text, false))) {
      return StoreMissing(column, row);
    }
    const DType dtype = column.dtype();
    if (!column.scalar() || dtype == DType::kJson) {
      return StoreJson(cell, column, row);
    }
    column.Begin(row);
    if (IsString(dtype)) {
      if (dtype == DType::kText) CheckUtf8(cell.text);
      if (cell.form != CsvCell::Form::kEscaped)
        return column.PushString(cell.text);
      column.PushWritten(cell.UnescapeTo(column.StringRoom(cell.text.size())));
    } else if (layout_->numbers.decimal != '.' ||
               !PushNumber(cell.text, column)) {
      StoreStyledNumber(cell.text, column, row);
    }
  }

  static bool PushNumber(std::string_view text, TableColumn& column) {
    return !LosesDigits(text, column.spec()) && column.PushNumber(text);
  }

  // Runs once per row. It throws FailedPrecondition, which skip_errors does not
  // drop.
  void CheckQuotes() {
    if (!std::exchange(checks_quotes_, false)) return;
    if (const auto doubt = source_->DoubtQuotes(*address_, text_)) {
      Fail(Code::kFailedPrecondition, "{}", *doubt);
    }
  }

  // One check of a row is quicker than one of each cell.
  void CheckUtf8(std::string_view cell) {
    if (!std::exchange(checked_utf8_, true)) is_utf8_ = IsUtf8(text_);
    if (!is_utf8_ && !IsUtf8(cell)) Refuse(NotUtf8());
  }

  void StoreStyledNumber(std::string_view cell, TableColumn& column,
                         size_t row) {
    const std::string_view text = Trimmed(cell);
    const auto plain = layout_->numbers.Plain(text, scratch_);
    if (plain && PushNumber(*plain, column)) return;
    const ColumnSpec& spec = column.spec();
    if (source_->IsMissing(cell, true)) return StoreMissing(column, row);
    const bool marks =
        IsNumberInSomeStyle(text) && !layout_->numbers.Reads(text);
    if (marks) {
      Refuse(fmt::format(
          "It is not clear what the marks in {} mean. Give {}, {} or {}, or if "
          "it is no number, make {} a str in {}.",
          Excerpt(text), Option("thousands=','"), Option("decimal=','"),
          Option("decimal='.'"), Quote(spec.field.name), Option("features")));
    }
    Refuse(fmt::format(
        "The cell is {}, {}but {}{}{}", Excerpt(cell),
        plain && LosesDigits(*plain, spec) ? "which would lose digits, " : "",
        spec.Expectation(),
        std::ranges::any_of(text, IsDigit) && !text.starts_with('#')
            ? ""
            : " If it stands for no value, list it in missing.",
        address_->record == 0 && !layout_->header.empty()
            ? fmt::format(" If this row has units or is more of the header, "
                          "give {}, and {} for the lines above the data.",
                          Option("names"), Option("skip_lines"))
            : ""));
  }

  void StoreJson(const CsvCell& cell, TableColumn& column, size_t row) {
    if (!json_) json_.emplace(source_->csv().max_json_depth);
    try {
      json_->ReadValue(cell.Unescaped(scratch_), column, row);
    } catch (const TextFault& fault) {
      if (source_->IsMissing(cell.text, true)) return StoreMissing(column, row);
      Refuse(fault.what());
    }
    if (!column.Has(row)) StoreMissing(column, row);
  }

  void StoreMissing(TableColumn& column, size_t row) {
    if (column.SetFallback(row)) return;

    Refuse(fmt::format(
        "{} has no value. Give it {}{}.", Quote(column.spec().field.name),
        Option("a feature that has a default", "default_value"),
        layout_->dialect.IsEmptyRow(text_)
            ? fmt::format(", or leave out rows like this with {}",
                          Option("skip_empty_rows=True"))
            : ""));
  }

  [[noreturn]] void RefuseQuotes(const CsvCell& cell) {
    Throw(
        fmt::format("The cell {} begins with a quote, but does not end with "
                    "one, or has one inside that is not doubled. If quotes "
                    "have no meaning in this file, give {}.",
                    Excerpt(cell.text), Option("quoting=False")));
  }

  size_t CountCells() const {
    size_t count = 0;
    for (CellReader cells(text_, layout_->dialect); !cells.done(); ++count) {
      if (cells.Next().malformed()) return layout_->columns.size();
    }
    return count;
  }

  [[noreturn]] void RefuseWidth() {
    const size_t width = layout_->columns.size();
    const size_t count =
        std::max(CountCells(), column_ == width ? width + 1 : 0);
    const char separator = layout_->dialect.separator;
    const bool spaced =
        !layout_->dialect.trim &&
        text_.find(std::string{separator, ' ', '"'}) != kNotFound;
    column_ = std::min(count, width);
    Throw(fmt::format(
        "The row has {} cell{}, separated by {}, but the table has {} columns. "
        "{}",
        count, count == 1 ? "" : "s", Quote({&separator, 1}), width,
        spaced ? fmt::format("If quotes may follow a space, give {}.",
                             Option("trim=True"))
               : fmt::format("If all rows are like it, give {}, {} or {}.",
                             Option("separator"), Option("skip_lines"),
                             Option("names"))));
  }

  // A missing or extra separator is the likelier cause of a cell's fault.
  [[noreturn]] void Refuse(std::string_view problem) {
    if (CountCells() != layout_->columns.size()) RefuseWidth();
    Throw(problem);
  }

  [[noreturn]] void Throw(std::string_view problem) {
    CheckQuotes();  // The row may hide others, which would be dropped with it.
    FailArgument(
        "{}: {}",
        source_->Place(*address_, text_.substr(0, position_), column_ + 1),
        problem);
  }

  const CsvSource* source_;
  TableBuilder* table_;
  bool has_markers_;
  std::optional<JsonParser> json_;
  std::string scratch_;

  // The row, and the cell within it.
  std::string_view text_;
  const Address* address_ = nullptr;
  const CsvSource::File* file_ = nullptr;
  const CsvLayout* layout_ = nullptr;
  bool checks_quotes_ = false;
  bool checked_utf8_ = false;
  bool is_utf8_ = false;
  size_t column_ = 0;
  size_t position_ = 0;
};

class CsvTransform final : public Transform {
 public:
  static constexpr const char* kType = "ParseCsv";

  struct Arguments {
    std::shared_ptr<const CsvSource> source;
    ColumnSpecs specs;
  };

  static std::string Describe(const Arguments& args) {
    return DescribeSpecs(args.specs);
  }

  CsvTransform(const Arguments& args, TransformSetup& setup)
      : source_(args.source), specs_(args.specs) {
    setup.fields = SchemaOf(specs_);
  }

  void Apply(Block& block, TransformContext& context) const override {
    TableBuilder table(specs_, block.view(0), context.pool());
    CsvRowParser parser(*source_, table);
    context.ForEachRow(
        block, [&](size_t row) { parser.Parse(row, block.addresses[row]); });
    block.columns = table.Finish();
  }

 private:
  std::shared_ptr<const CsvSource> source_;
  ColumnSpecs specs_;
};

// Whether the first rows all have equally many cells, and more than one.
bool LooksLikeTable(std::string_view text, char separator) {
  constexpr size_t kRows = 20;
  std::vector<size_t> counts;
  size_t count = 0;
  bool quoted = false;
  bool blank = true;
  for (size_t i = 0; i < text.size() && counts.size() < kRows; ++i) {
    if (text[i] == '"') quoted = !quoted;
    if (quoted || (text[i] != '\n' && text[i] != '\r')) {
      blank = false;
      count += !quoted && text[i] == separator ? 1 : 0;
    } else if (!blank) {
      counts.push_back(count);
      count = 0;
      blank = true;
    }
  }
  return counts.size() > 1 && counts[0] > 0 &&
         std::equal(counts.begin() + 1, counts.end(), counts.begin());
}

const Factory kReadCsvFactory("read_csv", [](CallReader& call) {
  auto options = call.SourceOptions<ReadCsvOptions>();
  call.Read("features", options.features);
  call.Read("columns", options.columns);
  call.Read("separator", options.separator);
  call.Read("header", options.header);
  call.Read("names", options.names);
  call.Read("skip_lines", options.skip_lines);
  call.Read("skip_empty_rows", options.skip_empty_rows);
  call.Read("quoting", options.quoting);
  call.Read("trim", options.trim);
  call.Read("decimal", options.decimal);
  call.Read("thousands", options.thousands);
  call.Read("missing", options.missing);
  call.Read("encoding", options.encoding);
  call.Read("max_json_depth", options.max_json_depth);
  return ReadCsv(call.files(), options, call.at());
});

}  // namespace

constinit const FileFormat kCsvFiles = {
    .name = "csv",
    .title = "CSV",
    .type = {FileKind::kCsv, "CSV", "Read it with read_csv."},
    .extensions = "csv tsv",
    .resembles =
        [](std::string_view text) {
          return LooksLikeTable(text, ',') || LooksLikeTable(text, '\t') ||
                 LooksLikeTable(text, ';') || LooksLikeTable(text, '|');
        },
    .options = "columns features defaults encoding max_json_depth csv",
    .open =
        [](const Files& files, const FormatOptions& options,
           const Location& at) {
          return ReadCsv(files, WithTableOptions(options.csv, options), at);
        }};

}  // namespace internal

Dataset ReadCsv(const Files& files, const ReadCsvOptions& options,
                const Location& at) {
  using internal::CsvSource;
  const Dataset rows =
      internal::MakeDataset<CsvSource>("ReadCsv", at, files, options);
  const auto source =
      std::static_pointer_cast<const CsvSource>(internal::OpOf(rows));
  const internal::ColumnSpecs specs =
      source->info().Annotating([&] { return source->InferSpecs(); });
  return internal::MakeTransform<internal::CsvTransform>(
      rows, {source, specs}, source->info().location);
}

}  // namespace pipeline
