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
#include "pipeline/file_format.h"

namespace pipeline::cli {

// The location of the command's ops. Its own lines would mean nothing to users.
inline Location NoLocation() { return {}; }

struct TokenizerOptions {
  std::string path;  // Empty if there is no tokenizer.
  std::string text;  // The field. Empty to find it.
  std::vector<std::string> append;
};

struct InputOptions {
  std::vector<std::string> files;
  const FileFormat* format = nullptr;      // Null to detect it.
  std::optional<Compression> compression;  // By default, the format's own.
  FormatOptions open;
  // The flags given that fit only some formats, each with the option it sets.
  std::map<std::string, std::string> format_flags;
  TokenizerOptions tokenizer;
  PythonFormats python_formats;
};

class Input {
 public:
  // Lists the files and finds their format.
  explicit Input(InputOptions options);

  // With the format and `open.compression` filled in.
  const InputOptions& options() const { return options_; }
  const std::vector<FileInfo>& files() const { return files_; }
  const FileFormat& format() const { return *options_.format; }
  int64_t bytes() const;

  Dataset Read() const;
  // Reads only these, which are among files().
  Dataset Read(std::span<const FileInfo> files) const;
  // Whether a JSON key that first appears late may go unread and unreported.
  bool MayMissKeys() const;
  // Throws unless Python reads the format, and runs this command.
  const PythonFormat& python_format() const;
  // What the numbers of the label stand for.
  std::vector<std::string> Classes() const {
    return options_.open.classes.empty() ? FindClasses(specs_)
                                         : options_.open.classes;
  }

 private:
  void ListFiles();
  Dataset ReadSpecs(const std::vector<std::string>& specs) const;

  InputOptions options_;
  std::vector<std::string> specs_;  // With folders turned into globs.
  std::vector<FileInfo> files_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_INPUT_H_
