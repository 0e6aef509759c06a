// Frames JSON Lines, and refuses JSON that is plainly not that.

#include <string>
#include <utility>

#include "src/base/fail.h"
#include "src/formats/json/json_framing.h"
#include "src/formats/lines/lines.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

// Whether the whole file is one list. A list that is just the first of several
// lines is only that line's error.
bool IsOneJsonList(ByteReader& in) {
  constexpr size_t kChecked = size_t{64} << 10;
  const size_t start = AfterJsonSpace(in, 0);
  if (!in.Peek(0).substr(start).starts_with('[')) return false;
  const std::string_view text =
      in.PeekBeforeDamage(start + kChecked).substr(start, kChecked);
  const std::string_view line = text.substr(0, FindAny(text, 0, '\n', '\r'));
  return line[line.find_last_not_of(kWhiteSpace)] != ']' ||
         text.find_first_not_of(kWhiteSpace, line.size()) == kNotFound;
}

// Whether the first line is only a brace, and the next begins with a key.
bool IsIndentedObject(ByteReader& in) {
  const size_t start = AfterJsonSpace(in, 0);
  if (!in.Peek(0).substr(start).starts_with('{')) return false;
  const size_t key = AfterJsonSpace(in, start + 1);
  const std::string_view text = in.Peek(0);
  return text.substr(key).starts_with('"') &&
         FindAny(text.substr(0, key), start, '\n', '\r') != kNotFound;
}

class JsonLines : public LinesFormat {
 public:
  using LinesFormat::LinesFormat;

  std::string Name() const override { return "Jsonl"; }
  std::string Settings() const override { return "encoding=" + Encoding(); }
  bool Refuses(FileKind kind) const override {
    return kind == FileKind::kWebPage;
  }
  void SkipHeader(ByteReader& in) const override {
    LinesFormat::SkipHeader(in);
    if (IsOneJsonList(in)) {
      FailArgument(
          "The file holds one JSON list, but JSON Lines has an object on each "
          "line. Read it with read_json.");
    }
    if (IsIndentedObject(in)) {
      FailArgument(
          "The file holds an object that spans several lines, but JSON Lines "
          "has an object on each line. If a key of it has the list of records, "
          "read it with read_json. `jq -c .` puts each object on one line.");
    }
  }
  void SkipGap(ByteReader& in) const override {
    in.Skip(AfterBlankLines(in, 0));
  }
};

}  // namespace

std::shared_ptr<const Format> JsonLinesFormat(std::string encoding) {
  return std::make_shared<JsonLines>(std::move(encoding));
}

}  // namespace pipeline::internal
