// How JSON Lines and lists of JSON objects are recognised and opened.

#include "src/formats/lines/text_source.h"
#include "src/formats/registry/registry.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

bool BeginsJsonLines(std::string_view text) {
  if (!text.starts_with('{')) return false;
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  const size_t second = line.find_first_not_of(kJsonSpace, 1);
  if (second == line.npos || (line[second] != '"' && line[second] != '}'))
    return false;
  return line.size() == text.size() ||
         line[line.find_last_not_of(kJsonSpace)] == '}';
}

bool BeginsJsonList(std::string_view text) {
  for (const char wanted : {'[', '{', '"'}) {
    const size_t next = text.find_first_not_of(kJsonSpace);
    if (next == text.npos || text[next] != wanted) return false;
    text.remove_prefix(next + 1);
  }
  return true;
}

}  // namespace

constinit const FileFormat kJsonlFiles = {
    .name = "jsonl",
    .title = "JSON Lines",
    .type = {FileKind::kJsonl, "JSON Lines", "Read it with read_jsonl."},
    .extensions = "jsonl ndjson",
    .has_signature = BeginsJsonLines,
    .options = "columns features defaults encoding max_json_depth",
    .has_paths = true,
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      return ReadJsonl(files, WithTableOptions(ReadJsonlOptions(), options),
                       at);
    }};

constinit const FileFormat kJsonFiles = {
    .name = "json",
    .title = "JSON",
    .type = {FileKind::kJsonList, "one JSON list",
             "`infeed convert` makes records of it."},
    .has_signature = BeginsJsonList,
    .options = "columns features defaults encoding max_json_depth",
    .has_paths = true,
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      return ReadJson(files, WithTableOptions(ReadJsonlOptions(), options), at);
    }};

}  // namespace pipeline::internal
