// The built-in file formats as data, for a program that takes files of any
// format, as the command does. All functions are thread-safe.

#ifndef PIPELINE_FILE_FORMAT_H_
#define PIPELINE_FILE_FORMAT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/sniff.h"
#include "pipeline/tables.h"
#include "pipeline/token_files.h"

namespace pipeline {

// The options of all the formats. Each uses the first two, and those others
// that FileFormat::options lists.
struct FormatOptions {
  Compression compression = Compression::kAuto;
  SourceOptions source{};

  std::vector<std::string> columns{};
  Features features{};
  // As text. A format that takes `features` has its defaults there instead.
  std::map<std::string, std::string> defaults{};
  std::string encoding{};
  int64_t max_json_depth = ReadJsonlOptions{}.max_json_depth;
  ReadCsvOptions csv{};  // Only what is not above.
  int64_t record_bytes = 0;
  ReadFixedLengthOptions fixed{};  // Only what is not above.
  ReadTokensOptions tokens{};      // Likewise.
  // In place of `tokens.length`, for files that mark no documents.
  std::optional<int64_t> fallback_length{};
  std::string key{};  // Of a JSON list.
  std::string label{};
  std::vector<std::string> classes{};
};

// What a format's records are made of.
enum class RecordKind : uint8_t {
  kValues,      // Fields that need no decoding.
  kSerialized,  // One string, which is usually an Example.
  kColumns,     // Fields, some of which may hold encoded media.
  kMembers,     // Likewise, and each is named after a file's extension.
  kWholeFile,   // A file's name and contents.
};

struct FileFormat {
  using Test = bool (*)(std::string_view head);
  using Open = Dataset (*)(const Files&, const FormatOptions&, const Location&);
  using List = std::vector<FileInfo> (*)(const Files&, const FormatOptions&);

  std::string_view name{};   // As --format takes it: "jsonl".
  std::string_view title{};  // "JSON Lines".

  // What SniffFile() and TypeOfName() say of its files. It is a format of text
  // if type.is_text().
  FileType type{};
  // With spaces between them, and the usual one first.
  std::string_view extensions{};
  // Whether a file that begins with `head` is surely of this format. Text comes
  // without leading white space. Null if the format has no signature.
  Test has_signature = nullptr;
  // Whether it probably is. DetectFormat() asks this if no signature fits.
  Test resembles = nullptr;
  // Whether one such file makes a whole folder a table of this format.
  bool claims_folder = false;

  RecordKind records = RecordKind::kValues;
  // The members of FormatOptions that it uses, with spaces between them.
  std::string_view options{};
  // Whether a dot in a feature's name can lead into a nested value.
  bool has_paths = false;
  Compression default_compression = Compression::kAuto;
  // Null if only the Python package can read it.
  Open open = nullptr;
  // The files that hold the records, if ExpandFiles() would give others.
  List list = nullptr;

  bool Takes(std::string_view option) const;
};

// From the format that is recognised most surely to the least.
std::span<const FileFormat* const> FileFormats();

struct DetectedFormat {
  const FileFormat* format = nullptr;
  bool unanimous = true;  // False if some files look like another format.
};

// The format that most of a few of the files have, by content and by name.
// `in_folder` says that a folder was named: its files are then a record each,
// unless they plainly hold many. Throws if the format cannot be told.
DetectedFormat DetectFormat(const std::vector<FileInfo>& files, bool in_folder,
                            const FormatOptions& options = {});

// SniffFile() of a file's first bytes, once they are decompressed.
FileType TypeOfContents(const FileInfo& file,
                        const FormatOptions& options = {});
// What Compression::kAuto takes a file of that format for.
Compression CompressionOf(const FileInfo& file, const FileFormat& format);

}  // namespace pipeline

#endif  // PIPELINE_FILE_FORMAT_H_
