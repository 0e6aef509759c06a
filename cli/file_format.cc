#include "cli/file_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <numeric>

#include "cli/media.h"
#include "cli/messages.h"
#include "pipeline/loader.h"
#include "pipeline/tfrecord.h"

namespace pipeline::cli {
namespace {

constexpr size_t kProbedFiles = 5;
constexpr size_t kProbedBytes = size_t{64} << 10;
constexpr size_t kProbedRows = 20;

// A length below 2^40, and its masked CRC-32C.
bool IsRecordHeader(std::string_view bytes) {
  if (bytes.size() < 12 || (bytes[5] | bytes[6] | bytes[7]) != 0) return false;
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes.substr(0, 8)) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
  }
  crc = ~crc;
  uint32_t stored = 0;
  std::memcpy(&stored, &bytes[8], sizeof stored);
  return stored == (crc >> 15 | crc << 17) + 0xa282ead8;
}

// A file's one record is its beginning.
class HeadFormat : public Format {
 public:
  std::string Name() const override { return "Head"; }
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
};

std::string Head(const std::string& file, ReadOptions options) {
  options.source = {.max_window_bytes = options.source.max_window_bytes};
  Loader loader(ReadRecords(file, std::make_shared<HeadFormat>(), options),
                {.threads = 1});
  const Loader::Iterator head = loader.begin();
  if (head == Loader::end()) return "";
  return std::string((*head)["value"].scalar<std::string_view>());
}

std::optional<FileFormat> FromMagic(std::string_view head) {
  if (IsRecordHeader(head)) return FileFormat::kTFRecord;
  if (head.size() > 262 && head.substr(257, 5) == "ustar") {
    return FileFormat::kTar;
  }
  if (head.starts_with("PAR1\x15")) return FileFormat::kParquet;
  if (MediaOfBytes(head)) return FileFormat::kFiles;
  // The first record may be the damaged one.
  for (; !head.empty(); head.remove_prefix(1)) {
    if (IsRecordHeader(head)) return FileFormat::kTFRecord;
  }
  return std::nullopt;
}

// Without a byte-order mark, and with UTF-16 and UTF-32 narrowed well enough to
// show its punctuation. Nothing if it is not text.
std::optional<std::string> AsText(std::string head) {
  if (head.starts_with("\xef\xbb\xbf")) head.erase(0, 3);
  const size_t first = std::min(head.find_first_not_of('\0'), size_t{2});
  const std::string mark = head.substr(std::min(first, head.size()), 2);
  if (mark == "\xff\xfe" || mark == "\xfe\xff") {
    std::erase(head.erase(first, 2), '\0');
  }
  if (head.find('\0') != std::string::npos) return std::nullopt;
  return head;
}

bool LooksLikeJsonl(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  if (!text.starts_with('{')) return false;
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  const size_t second = line.find_first_not_of(kSpace, 1);
  if (second == line.npos || (line[second] != '"' && line[second] != '}')) {
    return false;
  }
  return line.size() == text.size() ||
         line[line.find_last_not_of(kSpace)] == '}';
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
  using enum FileFormat;
  const std::map<std::string_view, FileFormat> formats = {
      {"tfrecord", kTFRecord}, {"tfrecords", kTFRecord},
      {"tfrec", kTFRecord},    {"tfr", kTFRecord},
      {"tar", kTar},           {"tgz", kTar},
      {"parquet", kParquet},   {"jsonl", kJsonl},
      {"ndjson", kJsonl},      {"csv", kCsv},
      {"tsv", kCsv},           {"txt", kLines}};
  if (MediaOfName(file)) return kFiles;
  const std::string extension = Extension(file);  // Such as "csv-00001-of-...".
  const auto found = formats.find(extension.substr(0, extension.find('-')));
  if (found == formats.end()) return std::nullopt;
  return found->second;
}

// A name counts for more than the mere look of text, so that an error page that
// was saved as "train.tfrecord" does not pass as lines.
std::optional<FileFormat> Classify(const std::string& file,
                                   const std::string& head) {
  if (const auto format = FromMagic(head)) return format;
  const std::optional<FileFormat> named = FromName(file);
  if (head.empty() || (named && named < FileFormat::kCsv)) return named;
  const std::optional<std::string> text = AsText(head);
  if (text && LooksLikeJsonl(*text)) return FileFormat::kJsonl;
  if (named || !text) return named;
  for (const char separator : {',', '\t', ';', '|'}) {
    if (LooksLikeTable(*text, separator)) return FileFormat::kCsv;
  }
  return FileFormat::kLines;
}

}  // namespace

std::string_view FormatTitle(FileFormat format) {
  constexpr std::array<std::string_view, kFormatNames.size()> kTitles = {
      "TFRecord",   "tar", "Parquet",       "whole files",
      "JSON Lines", "CSV", "lines of text", "fixed-length records"};
  return kTitles.at(static_cast<size_t>(format));
}

std::string Extension(const std::string& file) {
  std::string name = RedactUrl(file);
  name.erase(0, name.rfind('/') + 1);
  for (char& c : name) {
    c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  for (const std::string_view codec :
       {".gz", ".gzip", ".zst", ".zstd", ".zz"}) {
    if (name.ends_with(codec)) name.resize(name.size() - codec.size());
  }
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(dot + 1);
}

FileFormat DetectFormat(const std::vector<FileInfo>& files, bool in_folder,
                        const ReadOptions& options) {
  // A few probes could all meet the labels that lie between the images.
  const auto is_media = [](const FileInfo& file) {
    return MediaOfName(file.name).has_value();
  };
  if (in_folder && 4 * std::count_if(files.begin(), files.end(), is_media) >=
                       std::ssize(files)) {
    return FileFormat::kFiles;
  }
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
    std::optional<FileFormat> format = Classify(name, head);
    if (in_folder && (!format || format == FileFormat::kLines)) {
      format = FileFormat::kFiles;
    }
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
  throw Error(Code::kInvalidArgument,
              fmt::format("Neither the content nor the name of '{}' tells its "
                          "format. Give --format, or --record-bytes for "
                          "records of one length.",
                          RedactUrl(filled[0]->name)));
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
