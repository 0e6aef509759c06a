// Cuts a file that holds one JSON list into its elements, as it is read. Only
// strings and brackets are followed here; the parser checks each element.

#include <cstdint>
#include <string>
#include <utility>

#include "src/base/fail.h"
#include "src/readers/formats.h"
#include "src/text/json_syntax.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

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
    SkipTextHeader(in);
    RequireWideEncoding(in, encoding_);
    SkipGap(in);
    const std::string_view head = in.Peek(1);
    if (head.empty()) FailCutList();
    if (!head.starts_with('[')) {
      FailArgument(
          "The file should hold one JSON list, but begins with {}. `jq -c "
          "'.KEY[]'` makes JSON Lines of a list that lies under a key.",
          Excerpt(PeekBeforeDamage(in, 64)));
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

std::shared_ptr<const Format> JsonListFormat(std::string encoding) {
  return std::make_shared<JsonList>(std::move(encoding));
}

}  // namespace pipeline::internal
