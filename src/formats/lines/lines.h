// The framing of lines of text.

#ifndef PIPELINE_FORMATS_LINES_LINES_H_
#define PIPELINE_FORMATS_LINES_LINES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "pipeline/format.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {

// The lines of TensorFlow's TextLineReader, byte for byte.
std::shared_ptr<const Format> TextLineFormat(int64_t skip_header_lines);

// The lines of ReadLines(), which end in LF, CRLF or CR.
class LinesFormat : public Format {
 public:
  explicit LinesFormat(std::string encoding) : encoding_(std::move(encoding)) {}

  std::string Name() const override { return "Lines"; }
  std::string Settings() const override {
    return encoding_.empty() ? "" : "encoding=" + encoding_;
  }
  bool IsText() const override { return true; }
  std::string Encoding() const override { return encoding_; }
  void SkipHeader(ByteReader& in) const override {
    SkipTextHeader(in, encoding_);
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

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_LINES_LINES_H_
