// Records of one size. Any bytes can be those, so nothing fails by itself if a
// file is compressed or has a header: its first bytes are looked at instead.

#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/formats/fixed_length/fixed_length.h"
#include "src/formats/registry/registry.h"
#include "src/io/wrong_file.h"
#include "src/readers/source.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<Remainder> = std::array{"error", "drop"};

namespace {

class FixedLengthSource : public SourceOp {
 public:
  FixedLengthSource(OpInfo info, const Files& files, const FixedLayout& layout,
                    const ReadOptions& options)
      : SourceOp(std::move(info), files, FixedLengthFormat(layout), options),
        header_bytes_(layout.header_bytes),
        checked_(this->files()->size()) {
    if (has_urls()) return;  // The pass has their first bytes anyway.
    try {
      Check(0);
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument)
        return;  // Reading reports it.
      FailInFile(FileName(0), error);
    }
  }

  const Format& FormatOf(int64_t file, Downloads* downloads) const override {
    Check(file, downloads);
    return format();
  }

 private:
  void Check(int64_t file, Downloads* downloads = nullptr) const {
    if (!options().source.sniff || checked_[file]) return;
    const auto pool = std::make_shared<BufferPool>(0);
    Stream stream(Info(file), options(), format(), {}, *pool, downloads,
                  2 * kHeadBytes);
    const int64_t size = stream.remaining() ? stream.file_size() : -1;
    std::array<char, kSniffedBytes> head{};
    const size_t count = stream.ReadUpToDamage(head);
    CheckType(SniffFile({head.data(), count}, size), FileName(file));
    checked_[file] = true;
  }

  void CheckType(const FileType& type, const std::string& name) const {
    const bool is_packed = type.kind == FileKind::kCompressed;
    // Text is allowed, since a model may train on raw bytes.
    if (type.kind == FileKind::kUnknown || type.is_text() ||
        !(type.sure || (is_packed && IsNamedCompressed(name))))
      return;
    if (type.header_bytes > header_bytes_) {
      FailArgument(
          "The file is {}, whose first {} bytes are a header. Give {}, or {} "
          "if they are data.",
          type.title, type.header_bytes,
          Option(fmt::format("header_bytes={}", type.header_bytes)),
          Option("sniff=False"));
    }
    if (header_bytes_ > 0 && !is_packed && type.kind != FileKind::kPlaceholder)
      return;
    FailArgument("{} To read its bytes as they are, give {}.",
                 DescribeWrongFile(type, "bare records"),
                 Option("sniff=False"));
  }

  int64_t header_bytes_;
  mutable std::vector<std::atomic<bool>> checked_;  // By file.
};

const Factory kReadFixedLengthFactory(
    "read_fixed_length", [](CallReader& call) {
      auto options = call.SourceOptions<ReadFixedLengthOptions>();
      call.Read("remainder", options.remainder);
      call.Read("header_bytes", options.header_bytes);
      call.Read("footer_bytes", options.footer_bytes);
      return ReadFixedLength(call.files(), call.Get<int64_t>("record_bytes"),
                             options, call.at());
    });

}  // namespace

constinit const FileFormat kFixedLengthFiles = {
    .name = "fixed",
    .title = "fixed-length records",
    .options = "record_bytes fixed",
    .default_compression = Compression::kNone,
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      ReadFixedLengthOptions fixed = options.fixed;
      fixed.compression = options.compression;
      fixed.source = options.source;
      return ReadFixedLength(files, options.record_bytes, fixed, at);
    }};

}  // namespace internal

Dataset ReadFixedLength(const Files& files, int64_t record_bytes,
                        const ReadFixedLengthOptions& options,
                        const Location& at) {
  return internal::MakeDataset<internal::FixedLengthSource>(
      "ReadFixedLength", at, files,
      internal::FixedLayout{
          .record_bytes = record_bytes,
          .header_bytes = options.header_bytes,
          .footer_bytes = options.footer_bytes,
          .drop_remainder = options.remainder == Remainder::kDrop},
      ReadOptions{options.compression, options.source});
}

}  // namespace pipeline
