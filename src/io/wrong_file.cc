#include "src/io/wrong_file.h"

#include "src/base/fail.h"

namespace pipeline::internal {

std::string DescribeWrongFile(const FileType& type, std::string_view expected) {
  // A FileType is plain text, so its one option is marked here.
  constexpr std::string_view kSetting = "compression='auto'";
  std::string advice(type.advice);
  if (const size_t at = advice.find(kSetting); at != std::string::npos)
    advice.replace(at, kSetting.size(), Option(kSetting, "compression=auto"));
  return fmt::format("The file is {}, and not {}.{}{}", type.title, expected,
                     advice.empty() ? "" : " ", advice);
}

std::string ExplainBadStart(ByteReader& in, std::string_view expected,
                            std::string otherwise) {
  const FileType type =
      SniffFile(in.PeekBeforeDamage(kSniffedBytes).substr(0, kSniffedBytes));
  // A few bytes of a damaged header may have no NUL, and so pass for text.
  const bool unknown = type.kind == FileKind::kUnknown || !type.sure ||
                       (type.kind == FileKind::kText && in.buffered() < 16);
  if (unknown || type.title == expected) return otherwise;
  return DescribeWrongFile(type, expected);
}

void RefuseOtherThanText(const FileType& type, const Format& format,
                         std::string_view name) {
  if (type.kind == FileKind::kUnknown || !type.sure) return;
  // Lines of HTML are text, but not in place of a compressed shard.
  const bool stands_in = type.kind == FileKind::kWebPage &&
                         IsNamedCompressed(name) &&
                         TypeOfName(name).kind != FileKind::kWebPage;
  if (type.is_text() && !stands_in && !format.Refuses(type.kind)) return;
  const bool binary = !type.is_text() && type.kind != FileKind::kPlaceholder;
  Fail(Code::kDataLoss, "{}",
       DescribeWrongFile(type, binary ? "text" : "the data that was expected"));
}

}  // namespace pipeline::internal
