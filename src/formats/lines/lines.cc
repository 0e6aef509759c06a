#include "src/formats/lines/lines.h"

#include "pipeline/dataset.h"
#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/formats/registry/registry.h"

namespace pipeline {
namespace internal {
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

const Factory kReadLinesFactory("read_lines", [](CallReader& call) {
  auto options = call.SourceOptions<ReadLinesOptions>();
  call.Read("encoding", options.encoding);
  return ReadLines(call.files(), options, call.at());
});

}  // namespace

std::shared_ptr<const Format> TextLineFormat(int64_t skip_header_lines) {
  if (skip_header_lines < 0) {
    FailArgument("skip_header_lines is {}, but cannot be negative.",
                 skip_header_lines);
  }
  return std::make_shared<TextLine>(skip_header_lines);
}

constinit const FileFormat kLineFiles = {
    .name = "lines",
    .title = "lines of text",
    .type = {FileKind::kText, "text"},
    .extensions = "txt",
    .resembles = [](std::string_view /*text*/) { return true; },
    .options = "encoding",
    .open =
        [](const Files& files, const FormatOptions& options,
           const Location& at) {
          return ReadLines(
              files, {options.compression, options.source, options.encoding},
              at);
        }};

}  // namespace internal

Dataset ReadLines(const Files& files, const ReadLinesOptions& options,
                  const Location& at) {
  return ReadRecords(files,
                     std::make_shared<internal::LinesFormat>(options.encoding),
                     {options.compression, options.source}, at);
}

}  // namespace pipeline
