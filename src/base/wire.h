// Reads protobuf's wire format. protozero's own reader is not used because it
// refuses groups, and cannot give back an unknown field's bytes.

#ifndef PIPELINE_BASE_WIRE_H_
#define PIPELINE_BASE_WIRE_H_

#include <cstdint>
#include <string_view>

namespace pipeline::internal {

enum class WireType : uint8_t {
  kVarint = 0,
  kFixed64 = 1,
  kBytes = 2,
  kStartGroup = 3,
  kEndGroup = 4,
  kFixed32 = 5,
};

[[noreturn]] void FailWire(std::string_view what);

// Reads a varint and moves `next` past it, or throws InvalidArgument.
uint64_t TakeVarint(const char*& next, const char* end);

// Steps through a message's fields. Throws InvalidArgument if it is malformed.
class WireReader {
 public:
  explicit WireReader(std::string_view message)
      : next_(message.data()), end_(message.data() + message.size()) {}

  bool Next() {
    if (next_ == end_) return false;
    start_ = next_;
    tag_ = static_cast<uint8_t>(*next_);
    if (tag_ < 0x80) {
      ++next_;
    } else {
      tag_ = TakeVarint(next_, end_);
    }
    if ((tag_ & 7) == static_cast<int>(WireType::kBytes) && tag_ >= 8) {
      Take(ReadVarint());
    } else {
      ReadOther(0);
    }
    return true;
  }

  bool Is(uint32_t field, WireType type = WireType::kBytes) const {
    return tag_ == (field << 3 | static_cast<uint32_t>(type));
  }
  // The value as it is stored, for any type but a group.
  std::string_view bytes() const { return bytes_; }
  // The value of a varint.
  uint64_t number() const { return number_; }
  // The whole field, with its tag.
  std::string_view raw() const { return {start_, next_}; }

 private:
  uint64_t ReadVarint() {
    if (end_ - next_ >= 2) {
      const auto low = static_cast<uint8_t>(next_[0]);
      const auto high = static_cast<uint8_t>(next_[1]);
      if ((low & high) < 0x80) {
        // No branch on whether a length is below 128: it is unpredictable.
        const uint32_t more = low >> 7;
        next_ += 1 + more;
        return (low & 0x7f) | (high << 7) * more;
      }
    }
    return TakeVarint(next_, end_);
  }
  void Take(uint64_t size) {
    if (size > static_cast<uint64_t>(end_ - next_)) FailCut();
    bytes_ = {next_, size};
    next_ += size;
  }
  void ReadOther(int depth);
  void SkipGroup(int depth);
  [[noreturn]] static void FailCut();

  const char* next_;
  const char* end_;
  const char* start_ = nullptr;
  uint64_t tag_ = 0;
  uint64_t number_ = 0;
  std::string_view bytes_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_WIRE_H_
