// Lines of text: TensorFlow's, byte for byte, and those of ReadLines() and
// ReadJsonl().

#include <cstdint>
#include <string>
#include <utility>

#include "src/core/fail.h"
#include "src/readers/formats.h"
#include "src/readers/text_scan.h"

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
  std::string Name() const override { return "Lines"; }
  bool IsText() const override { return true; }
  void SkipHeader(ByteReader& in) const override { SkipTextHeader(in); }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    const size_t end = Seek(in, 0, '\n', '\r');
    if (in.buffered() == 0) return std::nullopt;
    return TakeLine(in, end);
  }

  bool CanSplit() const override { return true; }
  void Synchronize(ByteReader& in) const override { SkipLine(in); }
};

class JsonLines : public Lines {
 public:
  explicit JsonLines(std::string encoding) : encoding_(std::move(encoding)) {}

  std::string Name() const override { return "Jsonl"; }
  std::string Settings() const override { return "encoding=" + encoding_; }
  std::string Encoding() const override { return encoding_; }
  bool Refuses(FileKind kind) const override {
    return kind == FileKind::kWebPage;
  }
  void SkipGap(ByteReader& in) const override {
    in.Skip(AfterBlankLines(in, 0));
  }

 private:
  std::string encoding_;
};

}  // namespace

std::shared_ptr<const Format> TextLineFormat(int64_t skip_header_lines) {
  if (skip_header_lines < 0) {
    FailArgument("skip_header_lines is {}, but cannot be negative.",
                 skip_header_lines);
  }
  return std::make_shared<TextLine>(skip_header_lines);
}

std::shared_ptr<const Format> LinesFormat() {
  return std::make_shared<Lines>();
}

std::shared_ptr<const Format> JsonLinesFormat(std::string encoding) {
  return std::make_shared<JsonLines>(std::move(encoding));
}

}  // namespace pipeline::internal
