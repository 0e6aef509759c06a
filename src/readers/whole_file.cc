#include <cstdint>

#include "src/readers/formats.h"

namespace pipeline::internal {
namespace {

class WholeFile : public Format {
 public:
  std::string Name() const override { return "WholeFile"; }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    const std::string_view contents = in.Peek(SIZE_MAX);
    in.Skip(contents.size());
    return contents;
  }

  std::string Key(const std::string& file, int64_t /*record*/,
                  int64_t /*offset*/) const override {
    return file;
  }

  bool IsWholeFile() const override { return true; }
};

}  // namespace

std::shared_ptr<const Format> WholeFileFormat() {
  return std::make_shared<WholeFile>();
}

}  // namespace pipeline::internal
