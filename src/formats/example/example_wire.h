// Finds features in Example and SequenceExample messages without copying them.
// It accepts every encoding that protobuf does, with protobuf's meaning: lists
// that are split are joined, and otherwise the last value wins.

#ifndef PIPELINE_FORMATS_EXAMPLE_EXAMPLE_WIRE_H_
#define PIPELINE_FORMATS_EXAMPLE_EXAMPLE_WIRE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "pipeline/dtype.h"
#include "src/base/wire.h"

namespace pipeline::internal {

// The fields of a SequenceExample. An Example has only the first.
inline constexpr uint32_t kFeaturesField = 1;
inline constexpr uint32_t kSequencesField = 2;

// The numbers are the Feature's fields.
enum class FeatureKind : uint8_t { kNone, kBytes, kFloat, kInt64 };

// One of a map's entries. It has no data if it is missing.
struct MapEntry {
  std::string_view bytes{};
  // Nearly every Feature is one string or one run of packed numbers. These two
  // then give its kind and those bytes. Otherwise the kind is kNone, and
  // `bytes` must be parsed.
  FeatureKind kind = FeatureKind::kNone;
  std::string_view run{};
};

// Takes the header of a field of bytes off `rest`, if that field is all of it.
// Returns its tag, or else 0.
[[gnu::always_inline]] inline uint8_t EnterOnlyField(std::string_view& rest) {
  if (rest.size() - 2 < 0x80) {  // No overlong length is taken here.
    const auto tag = static_cast<uint8_t>(rest[0]);
    const auto size = static_cast<uint8_t>(rest[1]);
    rest.remove_prefix(2);
    return size == rest.size() ? tag : 0;
  }
  size_t size = 0;
  for (size_t at = 1; at < std::min<size_t>(rest.size(), 5); ++at) {
    const auto byte = static_cast<uint8_t>(rest[at]);
    size |= size_t{byte & 0x7fU} << (7 * (at - 1));
    if (byte >= 0x80) continue;
    const auto tag = static_cast<uint8_t>(rest[0]);
    rest.remove_prefix(at + 1);
    return size == rest.size() ? tag : 0;
  }
  return 0;
}

// Returns the entry's key, and sets its `kind` and `run` if it can.
inline std::string_view OpenEntry(MapEntry& entry) {
  constexpr uint8_t kFirst = 0x0a;  // The tags of fields of bytes.
  constexpr uint8_t kSecond = 0x12;
  constexpr uint8_t kThird = 0x1a;
  std::string_view rest = entry.bytes;
  std::string_view key;
  if (rest.size() >= 2 && rest[0] == kFirst &&
      static_cast<uint8_t>(rest[1]) < std::min<size_t>(rest.size() - 1, 0x80)) {
    key = {rest.data() + 2, static_cast<uint8_t>(rest[1])};
    rest.remove_prefix(2 + key.size());
    if (EnterOnlyField(rest) == kSecond) {
      const uint8_t list = EnterOnlyField(rest);
      if ((list == kFirst || list == kSecond || list == kThird) &&
          EnterOnlyField(rest) == kFirst) {
        entry.kind = static_cast<FeatureKind>(list >> 3);
        entry.run = rest;
      }
      return key;
    }
  }
  key = {};
  for (WireReader part(entry.bytes); part.Next();) {
    if (part.Is(1)) key = part.bytes();
  }
  return key;
}

// Calls `visit(key, entry)` for each entry of the map in `field`. It runs for
// every feature of every record, so all that it calls is inlined.
template <typename Visit>
[[gnu::flatten]] void ForEachEntry(std::string_view example, uint32_t field,
                                   const Visit& visit) {
  for (WireReader top(example); top.Next();) {
    if (!top.Is(field)) continue;
    for (WireReader map(top.bytes()); map.Next();) {
      if (!map.Is(1)) continue;
      MapEntry entry = {map.bytes()};
      const std::string_view key = OpenEntry(entry);
      visit(key, entry);
    }
  }
}

// The values of one Feature message. Reused, to save allocations.
class FeatureView {
 public:
  static FeatureKind KindOf(DType dtype);
  static std::string_view KindName(FeatureKind kind);

  void SetToEntry(const MapEntry& entry);
  // Sets itself to each step of a sequence's entry, and calls `visit()`.
  template <typename Visit>
  void ForEachStep(std::string_view entry, const Visit& visit) {
    for (WireReader part(entry); part.Next();) {
      if (!part.Is(2)) continue;
      for (WireReader step(part.bytes()); step.Next();) {
        if (!step.Is(1)) continue;
        Clear();
        Merge(step.bytes());
        visit();
      }
    }
  }

  FeatureKind kind() const { return kind_; }
  // The floats as the message holds them, if they are in one run; else null.
  const char* floats_in_place() const {
    return kind_ == FeatureKind::kFloat && parts_.size() == 1 ? parts_[0].data()
                                                              : nullptr;
  }
  // How many elements Decode() may write to.
  size_t room() const;
  // Writes int64s, floats or std::string_views, and returns how many.
  size_t Decode(void* out) const;

 private:
  void Clear();
  void Merge(std::string_view feature);
  void AddList(std::string_view list);
  void AddPart(std::string_view part);

  FeatureKind kind_ = FeatureKind::kNone;
  // Strings, or runs of packed numbers; an unpacked number is a run of one.
  std::vector<std::string_view> parts_;
  size_t bytes_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_EXAMPLE_EXAMPLE_WIRE_H_
