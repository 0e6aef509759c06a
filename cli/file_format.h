// The formats that the commands take, and telling which one some files have.

#ifndef PIPELINE_CLI_FILE_FORMAT_H_
#define PIPELINE_CLI_FILE_FORMAT_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/filespec.h"
#include "pipeline/sniff.h"
#include "pipeline/source_options.h"

namespace pipeline::cli {

// From the surest sign to the least sure.
enum class FileFormat : uint8_t {
  kTFRecord,
  kTar,
  kParquet,
  kFiles,
  kJsonl,
  kJson,
  kCsv,
  kLines,
  kFixed,
};

// As --format takes them, in that order.
inline constexpr std::array<std::string_view, 9> kFormatNames = {
    "tfrecord", "tar", "parquet", "files", "jsonl",
    "json",     "csv", "lines",   "fixed"};

inline std::string_view FormatName(FileFormat format) {
  return kFormatNames.at(static_cast<size_t>(format));
}
// "JSON Lines".
std::string_view FormatTitle(FileFormat format);

// What most of a few files look like. `in_folder` says that a folder was named,
// whose files are each a record unless they plainly hold many. Throws if there
// is no telling.
FileFormat DetectFormat(const std::vector<FileInfo>& files, bool in_folder,
                        const ReadOptions& options,
                        const std::string& encoding);

// The first bytes of a file, decompressed as the options say.
std::string HeadOf(const std::string& file, const ReadOptions& options);

// What Compression::kAuto takes the file for.
Compression CompressionOf(const std::string& file, FileFormat format);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_FILE_FORMAT_H_
