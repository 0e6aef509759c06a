// One member of a tar archive: a ustar or V7 header, with the GNU and PAX
// headers that go before it.

#ifndef PIPELINE_FORMATS_TAR_TAR_MEMBER_H_
#define PIPELINE_FORMATS_TAR_TAR_MEMBER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pipeline::internal {

inline constexpr size_t kTarBlock = 512;

// Whether `bytes` begins with a whole header whose checksum matches.
bool IsTarHeader(std::string_view bytes);
// Whether it has the signature of a POSIX or GNU header, even a damaged one.
bool HasTarMagic(std::string_view bytes);

// The views that it returns point into the bytes last parsed, or into itself.
class TarMember {
 public:
  enum class Status : uint8_t {
    kParsed,
    kShort,  // The headers need at least needed() bytes.
    kZeros,  // The mark that ends an archive.
    kDamaged,
  };
  enum class Kind : uint8_t {
    kFile,
    kLink,
    kSparse,  // Or otherwise not stored whole.
    kNoData,  // A folder, a device, a label, or a junk file.
  };

  TarMember() = default;
  TarMember(const TarMember&) = delete;
  TarMember& operator=(const TarMember&) = delete;

  // `bytes` begins with its first header, and need not hold its contents.
  Status Parse(std::string_view bytes) { return ParseHeaders(bytes, true); }
  // For bytes that have been parsed before.
  void ParseAgain(std::string_view bytes) { ParseHeaders(bytes, false); }

  Kind kind() const { return kind_; }
  std::string_view name() const { return name_; }
  // The name, up to and after the first dot that follows its last slash.
  std::string_view key() const { return name_.substr(0, dot_); }
  std::string_view extension() const {
    return dot_ < name_.size() ? name_.substr(dot_ + 1) : std::string_view();
  }

  // From its first header: where its contents begin, and the next member.
  size_t begin() const { return begin_; }
  size_t end() const { return begin_ + Padded(size_); }
  size_t size() const { return size_; }

  size_t needed() const { return needed_; }
  // A sentence, after kDamaged.
  const char* damage() const { return damage_; }

 private:
  struct Overrides;

  static size_t Padded(size_t size) {
    return (size + kTarBlock - 1) / kTarBlock * kTarBlock;
  }

  Status ParseHeaders(std::string_view bytes, bool verify);
  void Describe(std::string_view header, const Overrides& overrides);
  bool Lacks(std::string_view bytes, size_t count) {
    needed_ = begin_ + count;
    return bytes.size() < needed_;
  }
  Status Damaged(const char* damage) {
    damage_ = damage;
    return Status::kDamaged;
  }

  Kind kind_ = Kind::kNoData;
  std::string_view name_;
  size_t dot_ = 0;
  size_t begin_ = 0;
  size_t size_ = 0;
  size_t needed_ = 0;
  const char* damage_ = "";
  std::array<char, 256> joined_{};  // ustar keeps a long name in two parts.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TAR_TAR_MEMBER_H_
