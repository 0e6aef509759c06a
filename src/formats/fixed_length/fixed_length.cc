#include <algorithm>
#include <cstdint>
#include <string>

#include "src/base/fail.h"
#include "src/formats/fixed_length/fixed_length.h"
#include "src/readers/source.h"

namespace pipeline::internal {
namespace {

size_t LayoutSize(int64_t min, std::string_view name, int64_t value) {
  // So that offsets cannot overflow.
  constexpr int64_t kMax = int64_t{1} << 60;
  if (value < min) {
    FailArgument("{} is {}, but must be at least {}.", name, value, min);
  }
  if (value > kMax) {
    FailArgument("{} is {}, but must be at most {}.", name, value, kMax);
  }
  return value;
}

class FixedLength : public EvenFormat {
 public:
  explicit FixedLength(const FixedLayout& layout)
      : record_(LayoutSize(1, "record_bytes", layout.record_bytes)),
        header_(LayoutSize(0, "header_bytes", layout.header_bytes)),
        footer_(LayoutSize(0, "footer_bytes", layout.footer_bytes)),
        hop_(layout.hop_bytes == 0
                 ? record_
                 : LayoutSize(0, "hop_bytes", layout.hop_bytes)),
        drop_remainder_(layout.drop_remainder) {}

  std::string Name() const override { return "FixedLengthRecord"; }
  std::string Settings() const override {
    return fmt::format(
        "record_bytes={}, header_bytes={}, footer_bytes={}, hop_bytes={}, "
        "remainder={}",
        record_, header_, footer_, hop_, drop_remainder_ ? "drop" : "error");
  }

  void SkipHeader(ByteReader& in) const override {
    const size_t skipped = in.Skip(header_);
    if (skipped < header_) {
      Fail(Code::kDataLoss, "The file ends {} bytes into a header of {} bytes.",
           skipped, header_);
    }
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    // The gap after a record is skipped only now, since it may be damaged.
    if (hop_ > record_) SkipToHop(in);
    const std::string_view bytes = in.Peek(record_ + footer_);
    if (bytes.size() < record_ + footer_) {
      if (!drop_remainder_) CheckEnd(bytes.size());
      return std::nullopt;
    }
    in.Skip(std::min(hop_, record_));
    return bytes.substr(0, record_);
  }

  std::optional<int64_t> RecordsIn(int64_t bytes) const override {
    const auto size = static_cast<size_t>(bytes);
    if (size < header_ || size - header_ < record_ + footer_) return 0;
    return (size - header_ - record_ - footer_) / hop_ + 1;
  }

  int64_t EntriesIn(int64_t bytes) const override {
    const int64_t records = RecordsIn(bytes).value_or(0);
    const bool damaged = drop_remainder_ ? bytes < OffsetOf(0)
                                         : bytes - OffsetOf(records) !=
                                               static_cast<int64_t>(footer_);
    return records + (damaged ? 1 : 0);
  }

  int64_t OffsetOf(int64_t record) const override {
    return static_cast<int64_t>(header_ + record * hop_);
  }

  bool CanSplit() const override { return true; }
  void Synchronize(ByteReader& in) const override {
    SkipToHop(in);
    const size_t left = in.Peek(record_ + footer_).size();
    if (left < record_ + footer_) in.Skip(left);
  }

 private:
  void SkipToHop(ByteReader& in) const {
    in.Skip((hop_ - (in.offset() - header_) % hop_) % hop_);
  }

  void CheckEnd(size_t left) const {
    if (left < footer_) {
      Fail(Code::kDataLoss, "The file ends {} bytes into a footer of {} bytes.",
           left, footer_);
    }
    if (left > footer_) {
      Fail(Code::kDataLoss,
           "{} bytes are left over, too few for a record of {}. Check {}, {}, "
           "{} and {}, or set {}.",
           left - footer_, record_, Option("record_bytes"),
           Option("header_bytes"), Option("footer_bytes"),
           Option("compression"),
           Option("remainder to 'drop'", "remainder='drop'"));
    }
  }

  size_t record_;
  size_t header_;
  size_t footer_;
  size_t hop_;
  bool drop_remainder_;
};

}  // namespace

std::shared_ptr<const Format> FixedLengthFormat(const FixedLayout& layout) {
  return std::make_shared<FixedLength>(layout);
}

}  // namespace pipeline::internal
