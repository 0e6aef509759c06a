#include "src/formats/json/json_framing.h"

#include <cstdint>
#include <string>
#include <utility>

#include "src/base/fail.h"
#include "src/formats/lines/lines.h"
#include "src/text/json_syntax.h"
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
          "line. `jq -c '.[]'` makes JSON Lines of it, and `infeed convert "
          "--format json` makes TFRecord.");
    }
  }
  void SkipGap(ByteReader& in) const override {
    in.Skip(AfterBlankLines(in, 0));
  }
};

[[noreturn]] void FailCutList() {
  Fail(Code::kDataLoss, "The file ends before its JSON list does.");
}

// The quote that ends the string in which `from` lies.
size_t EndOfJsonString(ByteReader& in, size_t from) {
  for (size_t at = from;; at += 2) {
    at = Seek(in, at, '"', '\\');
    if (at == kNotFound) FailCutList();
    if (in.Peek(0)[at] == '"') return at;
  }
}

// The comma or closing bracket that follows the element ahead.
size_t EndOfJsonElement(ByteReader& in) {
  int64_t depth = 0;
  for (size_t at = 0;; ++at) {
    at = depth > 0 ? Seek(in, at, '"', '[', ']', '{', '}')
                   : Seek(in, at, '"', '[', ']', '{', ',');
    if (at == kNotFound) FailCutList();
    const char c = in.Peek(0)[at];
    if (c == '"') {
      at = EndOfJsonString(in, at + 1);
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if (depth == 0) {
      return at;
    } else {
      --depth;
    }
  }
}

// Between records, the reader stands at an element or at the closing bracket.
class JsonList : public Format {
 public:
  explicit JsonList(std::string encoding) : encoding_(std::move(encoding)) {}

  std::string Name() const override { return "Json"; }
  std::string Settings() const override { return "encoding=" + encoding_; }
  bool IsText() const override { return true; }
  std::string Encoding() const override { return encoding_; }

  void SkipHeader(ByteReader& in) const override {
    SkipTextHeader(in, encoding_);
    SkipGap(in);
    const std::string_view head = in.Peek(1);
    if (head.empty()) FailCutList();
    if (!head.starts_with('[')) {
      FailArgument(
          "The file should hold one JSON list, but begins with {}. `jq -c "
          "'.KEY[]'` makes JSON Lines of a list that lies under a key.",
          Excerpt(in.PeekBeforeDamage(64)));
    }
    in.Skip(1);
  }

  void SkipGap(ByteReader& in) const override {
    in.Skip(AfterJsonSpace(in, 0));
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    if (in.Peek(1).starts_with(']')) {
      const size_t rest = AfterJsonSpace(in, 1);
      if (in.Peek(rest + 1).size() == rest) return std::nullopt;
      Fail(Code::kDataLoss, "More text follows the end of the JSON list.");
    }
    const size_t end = EndOfJsonElement(in);
    const std::string_view bytes = in.Peek(0);
    in.Skip(bytes[end] == ',' ? end + 1 : end);
    return WithoutTrailingSpace(bytes.data(), bytes.data() + end);
  }

 private:
  std::string encoding_;
};

}  // namespace

std::shared_ptr<const Format> JsonLinesFormat(std::string encoding) {
  return std::make_shared<JsonLines>(std::move(encoding));
}

std::shared_ptr<const Format> JsonListFormat(std::string encoding) {
  return std::make_shared<JsonList>(std::move(encoding));
}

}  // namespace pipeline::internal
