#include "cli/file_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <numeric>
#include <utility>

#include "cli/messages.h"
#include "pipeline/loader.h"
#include "pipeline/tfrecord.h"

namespace pipeline::cli {
namespace {

constexpr size_t kProbedFiles = 5;
constexpr size_t kProbedBytes = size_t{64} << 10;
constexpr size_t kProbedRows = 20;

bool IsRecordHeader(std::string_view bytes) {
  constexpr size_t kHeaderBytes = 12;
  return SniffFile(bytes.substr(0, kHeaderBytes)).kind == FileKind::kTFRecord;
}

// A file's one record is its beginning.
class HeadFormat : public Format {
 public:
  // With an encoding, which may be empty, the library converts it as text.
  explicit HeadFormat(std::optional<std::string> encoding)
      : encoding_(std::move(encoding)) {}

  std::string Name() const override { return "Head"; }
  bool IsText() const override { return encoding_.has_value(); }
  std::string Encoding() const override { return encoding_.value_or(""); }
  bool IsPlain(std::string_view head) const override {
    return IsRecordHeader(head);
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    if (in.offset() > 0 || in.Peek(1).empty()) return std::nullopt;
    try {
      in.Peek(kProbedBytes);
    } catch (const Error&) {
      // What precedes the damage will do.
    }
    const std::string_view head = in.Peek(0).substr(0, kProbedBytes);
    in.Skip(head.size());
    return head;
  }

 private:
  std::optional<std::string> encoding_;
};

std::string Head(const std::string& file, ReadOptions options,
                 std::optional<std::string> encoding = std::nullopt) {
  options.source = {.max_window_bytes = options.source.max_window_bytes,
                    .sniff = false};
  Loader loader(
      ReadRecords(file, std::make_shared<HeadFormat>(std::move(encoding)),
                  options),
      {.threads = 1});
  const Loader::Iterator head = loader.begin();
  if (head == Loader::end()) return "";
  return std::string((*head)["value"].scalar<std::string_view>());
}

std::optional<FileFormat> FormatOfType(const FileType& type) {
  switch (type.kind) {
    case FileKind::kTFRecord:
      return FileFormat::kTFRecord;
    case FileKind::kTar:
      return FileFormat::kTar;
    case FileKind::kParquet:
      return FileFormat::kParquet;
    case FileKind::kImage:
    case FileKind::kAudio:
    case FileKind::kVideo:
    case FileKind::kArray:
      return FileFormat::kFiles;
    case FileKind::kJsonl:
      return FileFormat::kJsonl;
    case FileKind::kCsv:
      return FileFormat::kCsv;
    case FileKind::kText:
    case FileKind::kWebPage:
    case FileKind::kPlaceholder:  // Reading it says what it is.
      return FileFormat::kLines;
    default:
      return std::nullopt;
  }
}

std::optional<FileFormat> FromMagic(std::string_view head) {
  const FileType type = SniffFile(head);
  const std::optional<FileFormat> format = FormatOfType(type);
  if (type.sure && format && format < FileFormat::kJsonl) return format;
  // The first record may be the damaged one.
  for (size_t at = 0; at + 7 < head.size(); ++at) {
    if (head[at + 7] == '\0' && IsRecordHeader(head.substr(at)))
      return FileFormat::kTFRecord;
  }
  return std::nullopt;
}

// In UTF-8. Nothing if it is not text.
std::optional<std::string> AsText(const std::string& file,
                                  const std::string& head,
                                  const ReadOptions& options,
                                  const std::string& encoding) {
  const auto has_nul = [](const std::string& bytes) {
    return bytes.find('\0') != std::string::npos;
  };
  if (!has_nul(head)) return head;
  try {
    std::string text = Head(file, options, encoding);
    if (!has_nul(text)) return text;
  } catch (const Error&) {
    // Then its name may tell, and reading it gives the same error.
  }
  return std::nullopt;
}

// Whether the first rows all have equally many cells, and more than one.
bool LooksLikeTable(std::string_view text, char separator) {
  std::vector<size_t> counts;
  size_t count = 0;
  bool quoted = false;
  bool blank = true;
  for (size_t i = 0; i < text.size() && counts.size() < kProbedRows; ++i) {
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

std::optional<FileFormat> FromName(const std::string& file) {
  return FormatOfType(TypeOfName(file));
}

// A name counts for more than the mere look of text, so that an error page that
// was saved as "train.tfrecord" does not pass as lines.
std::optional<FileFormat> Classify(const std::string& file,
                                   const std::string& head,
                                   const ReadOptions& options,
                                   const std::string& encoding) {
  if (const auto format = FromMagic(head)) return format;
  const std::optional<FileFormat> named = FromName(file);
  if (head.empty() || (named && named < FileFormat::kCsv)) return named;
  const std::optional<std::string> text = AsText(file, head, options, encoding);
  const FileKind kind = text ? SniffFile(*text).kind : FileKind::kUnknown;
  if (kind == FileKind::kJsonl) return FileFormat::kJsonl;
  if (kind == FileKind::kJsonList) return FileFormat::kJson;
  if (named || !text) return named;
  for (const char separator : {',', '\t', ';', '|'}) {
    if (LooksLikeTable(*text, separator)) return FileFormat::kCsv;
  }
  return FileFormat::kLines;
}

}  // namespace

std::string_view FormatTitle(FileFormat format) {
  constexpr std::array<std::string_view, kFormatNames.size()> kTitles = {
      "TFRecord", "tar", "Parquet",       "whole files",         "JSON Lines",
      "JSON",     "CSV", "lines of text", "fixed-length records"};
  return kTitles.at(static_cast<size_t>(format));
}

std::string HeadOf(const std::string& file, const ReadOptions& options) {
  return Head(file, options);
}

FileFormat DetectFormat(const std::vector<FileInfo>& files, bool in_folder,
                        const ReadOptions& options,
                        const std::string& encoding) {
  // A few probes could all meet the labels that lie between the images.
  const auto is_media = [](const FileInfo& file) {
    return FromName(file.name) == FileFormat::kFiles;
  };
  if (in_folder && 4 * std::count_if(files.begin(), files.end(), is_media) >=
                       std::ssize(files)) {
    return FileFormat::kFiles;
  }
  // A table format's logs and a data set's papers may outnumber its files.
  const auto is_parquet = [](const FileInfo& file) {
    return Extension(file.name) == "parquet";
  };
  if (in_folder && std::any_of(files.begin(), files.end(), is_parquet))
    return FileFormat::kParquet;
  std::vector<const FileInfo*> filled;
  for (const FileInfo& file : files) {
    if (file.size > 0) filled.push_back(&file);
  }
  if (filled.empty()) {
    return FromName(files[0].name)
        .value_or(in_folder ? FileFormat::kFiles : FileFormat::kTFRecord);
  }
  std::array<int, kFormatNames.size()> votes{};
  std::exception_ptr unreadable;
  bool any_bytes = false;
  const size_t count = std::min(filled.size(), kProbedFiles);
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = filled[i * filled.size() / count]->name;
    std::string head;
    try {
      head = Head(name, options);
    } catch (const Error&) {
      if (!unreadable) unreadable = std::current_exception();
    }
    any_bytes = any_bytes || !head.empty();
    std::optional<FileFormat> format = Classify(name, head, options, encoding);
    if (in_folder && (!format || format == FileFormat::kLines)) {
      format = FileFormat::kFiles;
    } else if (format >= FileFormat::kCsv && Extension(name) == "json") {
      format = FileFormat::kJson;  // Its lines are no records.
    }
    if (in_folder && format == FileFormat::kParquet) return *format;
    if (format) ++votes.at(static_cast<size_t>(*format));
  }
  const auto* most = std::max_element(votes.begin(), votes.end());
  if (*most > 0) {
    const auto format = static_cast<FileFormat>(most - votes.begin());
    if (*most < std::reduce(votes.begin(), votes.end())) {
      Say(
          fmt::format("warning: The files seem to differ in format, and all "
                      "are read as {}. "
                      "Name only those of one format, or give --format.",
                      FormatTitle(format)));
    }
    return format;
  }
  if (unreadable) std::rethrow_exception(unreadable);
  if (!any_bytes) return FileFormat::kTFRecord;
  const std::string& first = filled[0]->name;
  const FileType type = SniffFile(Head(first, options));
  const bool known = type.kind != FileKind::kUnknown && type.sure;
  throw Error(
      Code::kInvalidArgument,
      fmt::format(
          "{} Give --format, --record-bytes for records of one length, "
          "or --encoding for text.",
          known ? fmt::format("'{}' is {}, which is no format of records.",
                              RedactUrl(first), type.title)
                : fmt::format("Neither the content nor the name of '{}' "
                              "tells its format.",
                              RedactUrl(first))));
}

Compression CompressionOf(const std::string& file, FileFormat format) {
  const Compression found = DetectCompression(file);
  // Unlike a TFRecord file, text can begin as a zlib stream does.
  const bool mistaken = found == Compression::kZlib &&
                        format != FileFormat::kTFRecord &&
                        Head(file, {}) == Head(file, {Compression::kNone});
  return mistaken ? Compression::kNone : found;
}

}  // namespace pipeline::cli
