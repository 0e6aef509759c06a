// Lines of text: TensorFlow's, byte for byte, and those of ReadLines() and
// ReadJsonl().

#include <cstdint>
#include <string>
#include <utility>

#include "src/base/fail.h"
#include "src/readers/formats.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

class TextLine : public Format {
 public:
  explicit TextLine(int64_t header_lines) : header_lines_(header_lines) {}

  std::string Name() const override { return "TextLine"; }
  std::string Settings() const override {
    return fmt::format("skip_header_lines={}", header_lines_);
  }

  void SkipHeader(ByteReader& in) const override {
    for (int64_t line = 0; line < header_lines_; ++line) {
      if (!Next(in)) break;
    }
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    const size_t end = Seek(in, 0, '\n');
    std::string_view line = in.Peek(0);
    if (end != kNotFound) line = line.substr(0, end + 1);
    in.Skip(line.size());
    const bool ended = line.ends_with('\n');
    if (ended) line.remove_suffix(1);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!ended && line.empty()) return std::nullopt;
    return line;
  }

  std::string Key(const std::string& file, int64_t record,
                  int64_t /*offset*/) const override {
    return fmt::format("{}:{}", file, header_lines_ + record + 1);
  }

 private:
  int64_t header_lines_;
};

class Lines : public Format {
 public:
  explicit Lines(std::string encoding) : encoding_(std::move(encoding)) {}

  std::string Name() const override { return "Lines"; }
  std::string Settings() const override {
    return encoding_.empty() ? "" : "encoding=" + encoding_;
  }
  bool IsText() const override { return true; }
  std::string Encoding() const override { return encoding_; }
  void SkipHeader(ByteReader& in) const override {
    SkipTextHeader(in);
    RequireWideEncoding(in, encoding_);
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    const size_t end = Seek(in, 0, '\n', '\r');
    if (in.buffered() == 0) return std::nullopt;
    return TakeLine(in, end);
  }

  bool CanSplit() const override { return true; }
  void Synchronize(ByteReader& in) const override { SkipLine(in); }

 private:
  std::string encoding_;
};

// As opposed to a list on the first of several lines, which spoils that line.
bool IsOneJsonList(ByteReader& in) {
  constexpr size_t kChecked = size_t{64} << 10;
  const size_t start = AfterJsonSpace(in, 0);
  if (!in.Peek(0).substr(start).starts_with('[')) return false;
  const std::string_view text =
      PeekBeforeDamage(in, start + kChecked).substr(start, kChecked);
  const std::string_view line = text.substr(0, FindAny(text, 0, '\n', '\r'));
  return line[line.find_last_not_of(kJsonSpace)] != ']' ||
         text.find_first_not_of(kJsonSpace, line.size()) == kNotFound;
}

class JsonLines : public Lines {
 public:
  using Lines::Lines;

  std::string Name() const override { return "Jsonl"; }
  std::string Settings() const override { return "encoding=" + Encoding(); }
  bool Refuses(FileKind kind) const override {
    return kind == FileKind::kWebPage;
  }
  void SkipHeader(ByteReader& in) const override {
    Lines::SkipHeader(in);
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

}  // namespace

std::shared_ptr<const Format> TextLineFormat(int64_t skip_header_lines) {
  if (skip_header_lines < 0) {
    FailArgument("skip_header_lines is {}, but cannot be negative.",
                 skip_header_lines);
  }
  return std::make_shared<TextLine>(skip_header_lines);
}

std::shared_ptr<const Format> LinesFormat(std::string encoding) {
  return std::make_shared<Lines>(std::move(encoding));
}

std::shared_ptr<const Format> JsonLinesFormat(std::string encoding) {
  return std::make_shared<JsonLines>(std::move(encoding));
}

}  // namespace pipeline::internal
