#include <cstdint>

#include "src/base/fail.h"
#include "src/formats/files/whole_file.h"
#include "src/io/wrong_file.h"

namespace pipeline::internal {
namespace {

class WholeFile : public Format {
 public:
  explicit WholeFile(bool sniff) : sniff_(sniff) {}

  std::string Name() const override { return "WholeFile"; }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    const std::string_view contents = in.Peek(SIZE_MAX);
    if (sniff_) RefusePlaceholder(contents);
    in.Skip(contents.size());
    return contents;
  }

  std::string Key(const std::string& file, int64_t /*record*/,
                  int64_t /*offset*/) const override {
    return file;
  }

  bool IsWholeFile() const override { return true; }

 private:
  static void RefusePlaceholder(std::string_view contents) {
    constexpr size_t kMaxPlaceholderBytes = 1024;
    if (contents.size() > kMaxPlaceholderBytes) return;
    const FileType type = SniffFile(contents);
    if (type.kind == FileKind::kPlaceholder)
      Fail(Code::kDataLoss, "{}", DescribeWrongFile(type, "the data"));
  }

  bool sniff_;
};

}  // namespace

std::shared_ptr<const Format> WholeFileFormat(bool sniff) {
  return std::make_shared<WholeFile>(sniff);
}

}  // namespace pipeline::internal
