#include "src/parquet/file_names.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

namespace pipeline::internal {
namespace {

using NameList = std::initializer_list<std::string_view>;
constexpr std::string_view kDecimalDigits = "0123456789";
constexpr size_t kNowhere = std::string_view::npos;

std::string InLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

bool IsAmong(std::string_view word, NameList words) {
  return std::ranges::find(words, word) != words.end();
}

// Letters, digits and underscores, and at least one.
bool IsOneWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return c == '_' || c > 127 || (c >= '0' && c <= '9') ||
           (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
}

// Removes `prefix`, if it is there.
bool DropPrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// What precedes and what follows the last dot, or else all and nothing.
std::pair<std::string_view, std::string_view> AtLastDot(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == kNowhere) return {name, {}};
  return {name.substr(0, dot), name.substr(dot + 1)};
}

bool IsParquetEnding(std::string_view ending) {
  return IsAmong(ending, {"parquet", "parq", "pq"}) ||
         (ending.size() == 4 && DropPrefix(ending, "c") && IsAllDigits(ending));
}

}  // namespace

bool IsAllDigits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDecimalDigits) == kNowhere;
}

bool IsNamedParquet(std::string_view name) {
  // As Hive's 000001_0.
  if (name.find('.') == kNowhere)
    return name.find_first_of(kDecimalDigits) != kNowhere;
  const std::string lower = InLowerCase(name);
  auto [stem, ending] = AtLastDot(lower);
  if (IsAmong(ending,
              {"gz", "gzip", "snappy", "zst", "zstd", "br", "brotli", "lz4"})) {
    return IsParquetEnding(AtLastDot(stem).second);
  }
  if (!DropPrefix(ending, "parquet-")) return IsParquetEnding(ending);
  const size_t of = ending.find("-of-");
  return of != kNowhere && IsAllDigits(ending.substr(0, of)) &&
         IsAllDigits(ending.substr(of + 4));
}

bool IsNamedParquetCopy(std::string_view name) {
  const std::string lower = InLowerCase(name);
  for (const char* ending : {".parquet", ".parq", ".pq"}) {
    for (const char next : std::string_view("~._ -")) {
      if (lower.find(std::string(ending) + next) != kNowhere) return true;
    }
  }
  return false;
}

bool IsNamedOtherData(std::string_view name) {
  const std::string lower = InLowerCase(name);
  const auto [stem, ending] = AtLastDot(lower);
  if (IsAmong(ending,
              {"csv",  "tsv",      "jsonl",     "ndjson", "arrow", "feather",
               "orc",  "avro",     "tar",       "zip",    "gz",    "zst",
               "bz2",  "xz",       "bin",       "npy",    "npz",   "h5",
               "hdf5", "tfrecord", "tfrecords", "pkl",    "xls",   "xlsx"})) {
    return true;
  }
  if (!IsAmong(ending, {"json", "txt"})) return false;
  for (const char* word : {"part", "shard", "chunk", "data", "train", "test",
                           "val", "validation"}) {
    std::string_view rest = stem;
    if (!DropPrefix(rest, word)) continue;
    if (rest.empty()) return true;
    if (rest[0] == '-' || rest[0] == '_') rest.remove_prefix(1);
    if (IsAllDigits(rest.substr(0, 1))) return true;
  }
  return false;
}

bool IsNamedDocument(std::string_view name) {
  const std::string lower = InLowerCase(name);
  const auto [stem, ending] = AtLastDot(lower);
  const auto is_checksum = [](std::string_view word) {
    return word == "md5" || (DropPrefix(word, "sha") && IsAllDigits(word));
  };
  if (is_checksum(ending) ||
      IsAmong(ending,
              {"md",  "rst",   "htm",  "html", "pdf", "cff",  "bib",
               "crc", "sha",   "log",  "lock", "yml", "yaml", "toml",
               "py",  "ipynb", "sh",   "sql",  "jpg", "jpeg", "png",
               "gif", "svg",   "webp", "bmp",  "tif", "tiff", "avif",
               "wav", "flac",  "ogg",  "opus", "mp3", "mp4",  "metadata"})) {
    return true;
  }
  if (stem != lower && !IsOneWord(ending)) return false;
  return IsAmong(stem, {"readme", "licence", "license", "notice", "citation",
                        "changelog", "copying"}) ||
         (stem.ends_with("sums") &&
          is_checksum(stem.substr(0, stem.size() - 4))) ||
         (stem != lower && IsAmong(stem, {"tokenizer", "vocab", "merges",
                                          "dataset_info", "dataset_infos"}));
}

bool IsWritersMarker(std::string_view name) {
  if (IsAmong(name, {"_SUCCESS", "_metadata", "_common_metadata"}) ||
      name.ends_with("_$folder$")) {
    return true;
  }
  return (DropPrefix(name, "_started_") || DropPrefix(name, "_committed_")) &&
         IsOneWord(name);
}

bool IsWritersFolder(std::string_view name) {
  return std::ranges::any_of(
      NameList{"_temp", "_tmp", "_staging", "_delta", "_change_data", "_spark",
               "_symlink", "_logs"},
      [&](std::string_view start) { return name.starts_with(start); });
}

std::set<std::string> SplitWords(std::string_view text) {
  std::set<std::string> words;
  std::string word;
  for (const char c : InLowerCase(text) + " ") {
    if (c >= 'a' && c <= 'z') {
      word += c;
      continue;
    }
    if (IsAmong(word, {"train", "training", "val", "valid", "validation", "dev",
                       "test", "testing", "eval", "evaluation"})) {
      words.insert(word);
    }
    word.clear();
  }
  return words;
}

std::optional<std::string> BeforeShardNumber(std::string_view name) {
  for (size_t of = name.rfind("-of-"); of != kNowhere && of >= 6;
       of = name.rfind("-of-", of - 1)) {
    if (name[of - 6] == '-' && IsAllDigits(name.substr(of - 5, 5)) &&
        name.size() >= of + 9 && IsAllDigits(name.substr(of + 4, 5))) {
      return std::string(name.substr(0, of - 6));
    }
  }
  return std::nullopt;
}

}  // namespace pipeline::internal
