// Lines of text: TensorFlow's, byte for byte, and those of ReadLines().

#include <algorithm>
#include <cstdint>
#include <string>

#include "src/core/fail.h"
#include "src/readers/formats.h"

namespace pipeline::internal {
namespace {

using namespace std::string_view_literals;

constexpr size_t kNowhere = std::string_view::npos;

size_t FindLf(std::string_view bytes, size_t from) {
  return bytes.find('\n', from);
}

// In short steps, so that a file that lacks one of the two is not searched to
// the buffer's end for every line.
size_t FindLfOrCr(std::string_view bytes, size_t from) {
  constexpr size_t kStep = 512;
  for (; from < bytes.size(); from += kStep) {
    const std::string_view part = bytes.substr(from, kStep);
    const size_t lf = part.find('\n');
    const size_t first = std::min(lf, part.substr(0, lf).find('\r'));
    if (first != kNowhere) return from + first;
  }
  return kNowhere;
}

// The next line with the byte that ends it, or else the rest of the file. It
// asks for no more than it must, since what follows may be damaged.
template <size_t (*Find)(std::string_view, size_t)>
std::string_view PeekLine(ByteReader& in) {
  for (size_t searched = 0;;) {
    const std::string_view bytes = in.Peek(searched + 1);
    const size_t end = Find(bytes, searched);
    if (end != kNowhere) return bytes.substr(0, end + 1);
    if (bytes.size() == searched) return bytes;
    searched = bytes.size();
  }
}

// Like Peek(), but stops short at damage, which a later Peek() meets again.
std::string_view PeekBeforeDamage(ByteReader& in, size_t count) {
  try {
    return in.Peek(count);
  } catch (const Error& error) {
    if (error.code() != Code::kDataLoss) throw;
    return in.Peek(0);
  }
}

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
    std::string_view line = PeekLine<FindLf>(in);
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

// Whether `head` is text in code units of `width` bytes, the lowest of which is
// at `low`: it has such a line break, or begins with two such ASCII characters.
bool HasWideUnits(std::string_view head, size_t width, size_t low) {
  size_t leading_ascii = 0;
  for (size_t at = 0; at + width <= head.size(); at += width) {
    const std::string_view unit = head.substr(at, width);
    if (unit.find_first_not_of('\0') != low ||
        unit.find_last_not_of('\0') != low) {
      continue;
    }
    if (unit[low] == '\n' || unit[low] == '\r') return true;
    if (at < 2 * width && ++leading_ascii == 2) return true;
  }
  return false;
}

// Its name for iconv, or null if `head` is not UTF-16 or UTF-32.
const char* WideEncoding(std::string_view head) {
  if (head.starts_with("\xff\xfe\0\0"sv) ||
      head.starts_with("\0\0\xfe\xff"sv)) {
    return "UTF-32";
  }
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
    return "UTF-16";
  }
  if (head.find('\0') == kNowhere) return nullptr;
  if (HasWideUnits(head, 4, 0)) return "UTF-32LE";
  if (HasWideUnits(head, 4, 3)) return "UTF-32BE";
  if (HasWideUnits(head, 2, 0)) return "UTF-16LE";
  if (HasWideUnits(head, 2, 1)) return "UTF-16BE";
  return nullptr;
}

void RefuseOtherThanText(std::string_view head) {
  const bool gzip = head.starts_with("\x1f\x8b\x08");
  if (gzip || head.starts_with("\x28\xb5\x2f\xfd")) {
    Fail(Code::kDataLoss,
         "The text is still compressed with {}. Leave the compression at "
         "'auto', and compress files only once.",
         gzip ? "gzip" : "zstd");
  }
  if (const char* encoding = WideEncoding(head)) {
    FailArgument(
        "The text is in {0}, but lines are read as UTF-8. Save it as UTF-8, or "
        "convert it with `iconv -f {0} -t UTF-8`.",
        encoding);
  }
}

class Lines : public Format {
 public:
  std::string Name() const override { return "Lines"; }

  void SkipHeader(ByteReader& in) const override {
    constexpr size_t kSample = 4096;
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    const std::string_view head =
        PeekBeforeDamage(in, kSample).substr(0, kSample);
    RefuseOtherThanText(head);
    if (head.starts_with(kByteOrderMark)) in.Skip(kByteOrderMark.size());
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    std::string_view bytes = PeekLine<FindLfOrCr>(in);
    if (bytes.empty()) return std::nullopt;
    size_t total = bytes.size();
    const bool ended = bytes.back() == '\n' || bytes.back() == '\r';
    const size_t length = ended ? total - 1 : total;
    if (bytes.back() == '\r') {
      bytes = PeekBeforeDamage(in, total + 1);
      if (bytes.substr(total).starts_with('\n')) ++total;
    }
    in.Skip(total);
    return bytes.substr(0, length);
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

std::shared_ptr<const Format> LinesFormat() {
  return std::make_shared<Lines>();
}

}  // namespace pipeline::internal
