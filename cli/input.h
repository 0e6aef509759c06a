// The files that a command is given, as a source of records.

#ifndef PIPELINE_CLI_INPUT_H_
#define PIPELINE_CLI_INPUT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/file_format.h"
#include "pipeline/dataset.h"
#include "pipeline/tables.h"

namespace pipeline::cli {

// Where the command's ops are made. Its own lines would mean nothing to a user.
inline Location NoLine() { return {}; }

struct InputOptions {
  std::vector<std::string> files;
  std::optional<FileFormat> format;
  std::optional<Compression> compression;
  SourceOptions source;

  std::vector<std::string> columns;
  Features features;
  std::map<std::string, std::string> defaults;
  std::string encoding;
  int64_t max_json_depth = ReadJsonlOptions{}.max_json_depth;
  ReadCsvOptions dialect;  // Only what no other format has.
  int64_t record_bytes = 0;
  ReadFixedLengthOptions fixed;
  std::string label;
  std::vector<std::string> classes;

  // The flags given that fit only some formats, and those formats.
  std::map<std::string, std::vector<FileFormat>> narrow_flags;
  ParquetReader read_parquet;
};

class Input {
 public:
  // Lists the files and finds their format.
  explicit Input(InputOptions options);

  const InputOptions& options() const { return options_; }
  const std::vector<FileInfo>& files() const { return files_; }
  FileFormat format() const { return format_; }
  int64_t bytes() const;
  // What the files are read with, which may be kAuto.
  Compression compression() const;

  Dataset Read() const;
  // Of only these among files().
  Dataset Read(std::span<const FileInfo> files) const;
  // Whether a JSON key that first appears late may go unread and unreported.
  bool MayMissKeys() const;
  // What the numbers of the field options().label stand for.
  std::vector<std::string> Classes() const {
    return options_.classes.empty() ? FindClasses(specs_) : options_.classes;
  }

 private:
  Dataset ReadSpecs(const std::vector<std::string>& specs) const;
  template <typename Options, typename Source>
  Dataset ReadTable(const std::vector<std::string>& specs, Options table,
                    Source source) const;

  InputOptions options_;
  std::vector<std::string> specs_;  // With folders turned into globs.
  std::vector<FileInfo> files_;
  FileFormat format_ = FileFormat::kTFRecord;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_INPUT_H_
