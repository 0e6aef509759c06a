// What the sources that read no files have in common. Their state is a count.

#ifndef PIPELINE_READERS_MEMORY_SOURCE_H_
#define PIPELINE_READERS_MEMORY_SOURCE_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "src/engine/op.h"

namespace pipeline::internal {

class MemorySource : public Op, public Origin {
 public:
  // The op's name takes the place of a file name.
  RecordPlace PlaceOf(const Address& address) const override {
    return {info().label(), address.record, 0};
  }

  Address AddressOf(int64_t record, uint64_t stream) const {
    return {.origin = this,
            .copy = static_cast<uint32_t>(stream),
            .record = record,
            .offset = record};
  }

  // For a block that follows `given` records.
  static std::shared_ptr<const Cursor> CursorAfter(int64_t given) {
    return MakeCursor([given](size_t row) {
      return StageState{{{"records", {given + static_cast<int64_t>(row) + 1}}}};
    });
  }

 protected:
  explicit MemorySource(OpInfo info) : Op(std::move(info)) {}
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_MEMORY_SOURCE_H_
