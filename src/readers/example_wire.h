// Finds features in Example and SequenceExample messages without copying them.
// It accepts every encoding that protobuf does, with protobuf's meaning: lists
// that are split are joined, and otherwise the last value wins.

#ifndef PIPELINE_READERS_EXAMPLE_WIRE_H_
#define PIPELINE_READERS_EXAMPLE_WIRE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "pipeline/dtype.h"
#include "src/core/wire.h"

namespace pipeline::internal {

// The fields of a SequenceExample. An Example has only the first.
inline constexpr uint32_t kFeaturesField = 1;
inline constexpr uint32_t kSequencesField = 2;

// Calls `visit(key, entry)` for each entry of the map in `field`.
template <typename Visit>
void ForEachEntry(std::string_view example, uint32_t field,
                  const Visit& visit) {
  for (WireReader top(example); top.Next();) {
    if (!top.Is(field)) continue;
    for (WireReader map(top.bytes()); map.Next();) {
      if (!map.Is(1)) continue;
      std::string_view key;
      for (WireReader part(map.bytes()); part.Next();) {
        if (part.Is(1)) key = part.bytes();
      }
      visit(key, map.bytes());
    }
  }
}

// The values of one Feature message. Reused, to save allocations.
class FeatureView {
 public:
  // The numbers are the Feature's fields.
  enum class Kind : uint8_t { kNone, kBytes, kFloat, kInt64 };

  static Kind KindOf(DType dtype);
  static std::string_view KindName(Kind kind);

  void SetToEntry(std::string_view entry);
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

  Kind kind() const { return kind_; }
  // The floats as the message holds them, if they are in one run; else null.
  const char* floats_in_place() const {
    return kind_ == Kind::kFloat && parts_.size() == 1 ? parts_[0].data()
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

  Kind kind_ = Kind::kNone;
  // Strings, or runs of packed numbers; an unpacked number is a run of one.
  std::vector<std::string_view> parts_;
  size_t bytes_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_EXAMPLE_WIRE_H_
