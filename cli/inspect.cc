#include <utility>

#include "cli/messages.h"
#include "cli/reading.h"
#include "cli/subcommands.h"
#include "cli/tokenizing.h"

namespace pipeline::cli {
namespace {

class Inspector {
 public:
  Inspector(const Input& input, int64_t limit)
      : input_(&input),
        limit_(limit),
        tokenizing_(input),
        examples_(tokenizing_.SchemaOfExamples()),
        progress_(static_cast<double>(input.bytes())) {
    result_.format = &input.format();
  }

  Inspection Run() && {
    const FileSpan files = input_->files();
    // A file at a time gives each its own count and its own inferred types.
    const size_t step = whole_files() ? files.size() : 1;
    for (size_t i = 0; i < files.size() && !AtLimit(); i += step) {
      ReadPastErrors(
          files.subspan(i, step), [this](FileSpan some) { Read(some); },
          [this](const Error& error, const FileInfo* file) {
            if (file == nullptr) throw Error(error);
            EntryOf(*file).error = error;
            return true;
          });
    }
    return std::move(result_);
  }

 private:
  bool whole_files() const {
    return input_->format().records == RecordKind::kWholeFile;
  }

  // To be asked only when there is more to read.
  bool AtLimit() {
    result_.limited = result_.survey.records() == limit_;
    return result_.limited;
  }

  InspectedFile& EntryOf(const FileInfo& file) {
    if (&file != std::exchange(current_, &file)) {
      InspectedFile& entry = result_.files.emplace_back();
      entry.name = RedactUrl(file.name);
      entry.bytes = file.size;
      entry.compression = CompressionIfKnown(file);
    }
    return result_.files.back();
  }

  std::optional<Compression> CompressionIfKnown(const FileInfo& file) const {
    const Compression given = input_->options().open.compression;
    if (given != Compression::kAuto) return given;
    try {
      return CompressionOf(file, input_->format());
    } catch (const Error&) {
      return std::nullopt;  // Reading it reports the cause.
    }
  }

  void Read(FileSpan files) {
    const TokenizedRecords read = tokenizing_.Apply(
        examples_.Parse(input_->Read(files)), Tokenizing::Text::kKept);
    result_.tokenized = read.text;
    if (!read.ids.empty() && !result_.tokens) result_.tokens.emplace();
    const RecordKind kind =
        read.text.empty() ? input_->format().records : RecordKind::kValues;
    const std::string added = read.text.empty() ? "" : read.ids;

    ProgressLoader reading(read.records, {}, progress_);
    const FileInfo* file = files.data();
    EntryOf(*file);
    while (const std::optional<Element> record = reading.Next()) {
      if (AtLimit()) return;
      result_.survey.Add(*record, kind, added);
      if (result_.tokens) result_.tokens->Add((*record)[read.ids].size());
      ++EntryOf(whole_files() ? *file++ : *file).records;
      progress_.AddRecords(1);
    }
  }

  const Input* input_;
  int64_t limit_;
  Tokenizing tokenizing_;
  Schema examples_;
  ProgressBar progress_;
  Inspection result_;
  const FileInfo* current_ = nullptr;
};

MediaSurvey SurveyFiles(const Dataset& records, const std::string& field,
                        const InspectOptions& options) {
  Dataset paths = records.Select({field}, NoLocation());
  if (options.limit < INT64_MAX) paths = paths.Take(options.limit);
  const Dataset files = paths.ReadFile(field, options.read_file, NoLocation());
  ProgressBar progress(0x1p60, field);  // The files' sizes are not known.
  ProgressLoader reading(files.SkipErrors(VerifyOptions().max_errors), {},
                         progress);
  MediaSurvey survey;
  while (const std::optional<Element> record = reading.Next()) {
    for (const auto bytes : (*record)[field].flat<std::string_view>())
      survey.Add(bytes, SniffFile(bytes.substr(0, kSniffedBytes)));
    progress.AddRecords(1);
  }
  for (size_t left = reading.loader().skipped().size(); left > 0; --left)
    survey.AddUnreadable("It cannot be read. infeed verify --follow says why.");
  return survey;
}

}  // namespace

Inspection Inspect(const Input& input, const InspectOptions& options) {
  if (options.follow.empty() && !options.read_file.root.empty())
    throw UsageError("--root needs --follow, the field that holds the paths.");
  Inspection result = Inspector(input, options.limit).Run();
  if (options.follow.empty()) return result;
  const Dataset records =
      InferSchema(input, Outliers::kReject).Parse(input.Read());
  for (const std::string& field : options.follow)
    result.followed[field] = SurveyFiles(records, field, options);
  return result;
}

}  // namespace pipeline::cli
