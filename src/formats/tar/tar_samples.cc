#include "src/formats/tar/tar_samples.h"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <string>

#include "src/base/fail.h"
#include "src/io/wrong_file.h"

namespace pipeline::internal {
namespace {

// A copy of a key, which stays valid when the reader refills. It is on the
// stack unless it is very long.
class SampleKey {
 public:
  explicit SampleKey(std::string_view key)
      : memory_(room_.data(), room_.size()), key_(key, &memory_) {}

  std::string_view view() const { return key_; }

 private:
  std::array<char, kTarBlock> room_{};
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::string key_;
};

class TarSamples : public Format {
 public:
  explicit TarSamples(BareMembers bare) : bare_(bare) {}

  std::string Name() const override { return "Tar"; }

  void SkipHeader(ByteReader& in) const override {
    if (!in.Peek(1).empty()) return;
    Fail(Code::kDataLoss,
         "The file is empty, and even an archive of nothing has a mark at its "
         "end. It was not written or downloaded to the end.");
  }

  void SkipGap(ByteReader& in) const override {
    // The end mark, and the largest blocks that tar is used with.
    constexpr size_t kMaxPadding = (size_t{1} << 20) + 2 * kTarBlock;
    const size_t zeros = SkipToSample(in);
    if (zeros <= kMaxPadding || !in.Peek(1).empty()) return;
    Fail(Code::kDataLoss,
         "The archive's last {} bytes are zeros, as when room was set aside "
         "for a download that did not finish.",
         zeros);
  }

  // It goes on past an archive's end, so that joined archives are read whole.
  // Returns how many zeros it passed last.
  size_t SkipToSample(ByteReader& in) const {
    size_t zeros = 0;
    for (TarMember member;;) {
      const Status status = PeekMember(in, 0, member);
      if (status == Status::kParsed) {
        // One that nothing follows is left for Next() to report.
        if (IsSampleMember(member, bare_) ||
            in.Peek(member.end() + 1).size() <= member.end()) {
          return zeros;
        }
        in.Skip(member.end());
        zeros = 0;
      } else if (status == Status::kZeros || IsPadding(in)) {
        zeros += in.Skip(kTarBlock);
      } else {
        return zeros;
      }
    }
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    SkipGap(in);
    if (in.Peek(1).empty()) return std::nullopt;
    TarMember member;
    Status status = PeekMember(in, 0, member);
    if (status != Status::kParsed) FailHeader(in, status, member);
    const SampleKey key(member.key());
    size_t size = 0;
    // Damage in a later header belongs to the next record.
    for (size_t at = 0; status == Status::kParsed;
         status = PeekMember(in, at, member)) {
      const bool counts = IsSampleMember(member, bare_);
      if (counts && member.key() != key.view()) break;
      if (!Holds(in, at + member.end() + 1, at)) FailCut(in, at);
      at += member.end();
      if (counts) size = at;
    }
    const std::string_view sample = in.Peek(size).substr(0, size);
    in.Skip(size);
    return sample;
  }

  bool CanSplit() const override { return true; }

  // The first header may lack its long name, which lies before the split, and
  // the next member may be in the middle of a sample. So it goes on to the
  // sample after that one.
  void Synchronize(ByteReader& in) const override {
    FindHeader(in);
    TarMember member;
    if (PeekMember(in, 0, member) != Status::kParsed) return;
    in.Skip(member.end());
    SkipToSample(in);
    SkipSample(in);
  }

  bool SkipDamage(ByteReader& in) const override {
    const int64_t start = in.offset();
    SkipSample(in);
    if (in.offset() == start) {
      in.Skip(1);
      FindHeader(in);
    }
    return true;
  }

  bool IsPlain(std::string_view head) const override {
    return IsTarHeader(head);
  }

  bool AllowsAnyBytes() const override { return false; }

 private:
  using Status = TarMember::Status;

  // Whether `count` bytes can be peeked at. A refill copies the buffered bytes,
  // so it reads further, to cover the sample's other members too.
  static bool Holds(ByteReader& in, size_t count, size_t sample_so_far) {
    constexpr size_t kUsualExtra = size_t{16} << 10;
    if (in.buffered() >= count) return true;
    try {
      in.Peek(count +
              std::max(std::min(count, kUsualExtra), sample_so_far / 2));
    } catch (const Error& error) {
      // The damage or the limit may lie beyond what is needed.
      if (error.code() != Code::kDataLoss &&
          error.code() != Code::kResourceExhausted) {
        throw;
      }
    }
    return in.Peek(count).size() >= count;
  }

  static Status PeekMember(ByteReader& in, size_t at, TarMember& member) {
    while (true) {
      const Status status = member.Parse(in.Peek(at).substr(at));
      if (status != Status::kShort || !Holds(in, at + member.needed(), at)) {
        return status;
      }
    }
  }

  // Whether less than a block is left, all of it zeros.
  static bool IsPadding(ByteReader& in) {
    const std::string_view rest = in.Peek(kTarBlock);
    return !rest.empty() && rest.find_first_not_of('\0') == rest.npos;
  }

  static void FindHeader(ByteReader& in) {
    in.Skip((kTarBlock - in.offset() % kTarBlock) % kTarBlock);
    while (!IsTarHeader(in.Peek(kTarBlock)) && in.Skip(kTarBlock) > 0) {
    }
  }

  // Unlike Next(), it reads only headers.
  void SkipSample(ByteReader& in) const {
    TarMember member;
    if (PeekMember(in, 0, member) != Status::kParsed) return;
    const SampleKey key(member.key());
    do {
      in.Skip(member.end());
    } while (PeekMember(in, 0, member) == Status::kParsed &&
             (!IsSampleMember(member, bare_) || member.key() == key.view()));
  }

  [[noreturn]] static void FailHeader(ByteReader& in, Status status,
                                      const TarMember& member) {
    const std::string cause = status == Status::kShort
                                  ? "The file ends inside a member's header."
                                  : member.damage();
    Fail(Code::kDataLoss, "{}",
         in.offset() > 0 ? cause
                         : ExplainBadStart(in, "a tar archive",
                                           cause + " Is this a tar archive?"));
  }

  [[noreturn]] static void FailCut(ByteReader& in, size_t at) {
    const std::string_view rest = in.Peek(at).substr(at);
    TarMember member;
    member.ParseAgain(rest);
    if (rest.size() == member.end()) {
      Fail(Code::kDataLoss,
           "The file ends after {}, without the mark that ends an archive. It "
           "was cut short, or its writer was not closed.",
           Quote(member.name()));
    }
    Fail(Code::kDataLoss, "The file ends inside {}, which has {} bytes.",
         Quote(member.name()), member.size());
  }

  BareMembers bare_;
};

}  // namespace

std::shared_ptr<const Format> TarFormat(BareMembers bare) {
  return std::make_shared<TarSamples>(bare);
}

}  // namespace pipeline::internal
