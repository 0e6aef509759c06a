#include "cli/messages.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <utility>

#include "cli/text.h"
#include "pipeline/filespec.h"

namespace pipeline::cli {
namespace {

constexpr auto kAbsent = std::string::npos;

// Those whose flag is the same with dashes, and that are no words of prose.
constexpr std::array<std::string_view, 10> kOptionNames = {
    "max_record_bytes", "max_line_bytes", "max_json_depth",  "max_pixels",
    "max_samples",      "max_shards",     "max_batch_bytes", "max_window_bytes",
    "skip_empty_rows",  "skip_lines"};

// Other advice in Python's terms, and the same in the command's.
constexpr auto kPhrases = std::to_array<std::pair<const char*, const char*>>({
    {"header=False", "--no-header"},
    {"header=True", "--header"},
    {"quoting=False", "--no-quoting"},
    {"quoting=True", "--quoting"},
    {"trim=True", "--trim"},
    {"--skip-empty-rows=True", "--skip-empty-rows"},
    {"thousands=", "--thousands="},
    {"decimal=", "--decimal="},
    {"encoding=", "--encoding="},
    {"separator, --skip-lines or names",
     "--separator, --skip-lines or --names"},
    {"Give names", "Give --names"},
    {"Give features", "Give --columns and --feature"},
    {"in features or columns", "in --columns"},
    {"in features.", "with --feature."},
    {"a feature that has a default", "a --feature and a --default"},
    {"a feature with a default", "a --feature and a --default"},
    {"`columns`", "--columns"},
    {"`fields`", "--columns"},
    {"`defaults`", "--default"},
    {"`classes`", "--classes"},
    {"`label`", "--label"},
    {"with skip_errors", "with `infeed convert --skip-errors`"},
    {"record_bytes, header_bytes, footer_bytes and compression",
     "--record-bytes, --header-bytes, --footer-bytes and --compression"},
    {"set remainder to 'drop'", "give --drop-remainder"},
    {"sniff=False", "--no-sniff"},
    {"header_bytes=", "--header-bytes="},
    {"compression='auto'", "--compression=auto"},
    {"Set split_files to false", "Give --no-split-files"},
});

bool IsInWord(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

// Each is " [OpName, made at file:line]".
void RemoveOrigins(std::string& text) {
  constexpr std::string_view kMark = ", made at ";
  for (size_t at = text.find(kMark); at != kAbsent;
       at = text.find(kMark, at + 1)) {
    const size_t open = text.rfind(" [", at);
    const size_t close = text.find(']', at);
    if (open == kAbsent || close == kAbsent) continue;
    const std::string_view op(&text[open + 2], at - open - 2);
    if (!std::all_of(op.begin(), op.end(), IsInWord)) continue;
    text.erase(open, close + 1 - open);
    at = open;
  }
}

// Only where it stands as a word, and so not as part of a file's name.
void ReplacePhrase(std::string& text, std::string_view phrase,
                   std::string_view with) {
  for (size_t at = text.find(phrase); at != kAbsent;
       at = text.find(phrase, at + 1)) {
    const size_t end = at + phrase.size();
    if (at > 0 && text[at - 1] != ' ' && text[at - 1] != '(') continue;
    if (end < text.size() && IsInWord(text[end - 1]) && IsInWord(text[end])) {
      continue;
    }
    text.replace(at, phrase.size(), with);
  }
}

}  // namespace

std::string Reword(std::string_view message) {
  std::string text(message);
  RemoveOrigins(text);
  for (const std::string_view name : kOptionNames) {
    std::string flag = fmt::format("--{}", name);
    std::replace(flag.begin(), flag.end(), '_', '-');
    ReplacePhrase(text, fmt::format("`{}`", name), flag);
    ReplacePhrase(text, name, flag);
  }
  for (const auto& [phrase, with] : kPhrases) ReplacePhrase(text, phrase, with);
  return text;
}

std::string Explain(const Error& error) {
  return fmt::format("{}: {}", CodeName(error.code()), Reword(error.message()));
}

std::string WithoutSecrets(std::string text,
                           const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    size_t start = argument.find("://");
    if (start == kAbsent) continue;
    while (start > 0 && IsInWord(argument[start - 1])) --start;
    const std::string url = argument.substr(start);
    const std::string clean = RedactUrl(url);
    for (size_t at = text.find(url); at != kAbsent;
         at = text.find(url, at + 1)) {
      text.replace(at, url.size(), clean);
    }
  }
  return text;
}

void Say(std::string_view text) {
  std::fprintf(stderr, "infeed: %s\n", Escaped(text).c_str());
}

}  // namespace pipeline::cli
