#include "src/queues/reader_state.h"

#include <array>
#include <protozero/pbf_writer.hpp>

#include "src/base/fail.h"
#include "src/base/wire.h"

namespace pipeline::internal {
namespace {

enum Tag : uint32_t {
  kWorkStarted = 1,
  kWorkFinished = 2,
  kRecordsProduced = 3,
  kCurrentWork = 4,
  kReader = 5,
  kRecord = 6,
  kOffset = 7,
  kFrameStoredOffset = 8,
  kFrameOffset = 9,
  kFileSize = 10,
  kStateVersion = 11,  // Left out while it is 1.
};

}  // namespace

std::string ReaderState::Serialize(const std::string& reader) const {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  const auto add = [&](Tag tag, int64_t number) {
    if (number != 0) writer.add_int64(tag, number);
  };
  add(kWorkStarted, work_completed + (in_progress ? 1 : 0));
  add(kWorkFinished, work_completed);
  add(kRecordsProduced, records_produced);
  if (!work.empty()) writer.add_bytes(kCurrentWork, RedactUrl(work));
  if (in_progress) {
    writer.add_bytes(kReader, reader);
    add(kRecord, next.record);
    add(kOffset, next.offset);
    add(kFrameStoredOffset, next.frame.stored_offset);
    add(kFrameOffset, next.frame.offset);
    add(kFileSize, file_size.value_or(0));
  }
  return bytes;
}

ReaderState ReaderState::Parse(std::string_view bytes,
                               const std::string& reader) {
  ReaderState state;
  std::array<int64_t, kFileSize + 1> numbers{};
  std::string_view saved_by;
  for (WireReader field(bytes); field.Next();) {
    if (field.Is(kStateVersion, WireType::kVarint) && field.number() != 1) {
      FailArgument(
          "The reader state has format version {}, but this release reads only "
          "1.",
          field.number());
    }
    if (field.Is(kCurrentWork)) state.work = field.bytes();
    if (field.Is(kReader)) saved_by = field.bytes();
    for (uint32_t tag = 1; tag < numbers.size(); ++tag) {
      if (!field.Is(tag, WireType::kVarint)) continue;
      if (field.number() >= INT64_MAX / 2) {
        FailArgument("The reader state holds an impossible count.");
      }
      numbers[tag] = static_cast<int64_t>(field.number());
    }
  }
  state.work_completed = numbers[kWorkFinished];
  state.records_produced = numbers[kRecordsProduced];
  state.in_progress = numbers[kWorkStarted] != state.work_completed;
  if (!state.in_progress) return state;
  state.next = {numbers[kRecord],
                numbers[kOffset],
                {numbers[kFrameStoredOffset], numbers[kFrameOffset]}};
  if (numbers[kFileSize] > 0) state.file_size = numbers[kFileSize];
  if (numbers[kWorkStarted] != state.work_completed + 1 || saved_by.empty() ||
      !state.next.IsPossible()) {
    FailArgument(
        "The reader state is inconsistent: {} files started, {} finished, and "
        "no valid position in the last.",
        numbers[kWorkStarted], state.work_completed);
  }
  if (saved_by != reader) {
    FailArgument("The state was saved by {}, but this is {}.", Quote(saved_by),
                 Quote(reader));
  }
  return state;
}

}  // namespace pipeline::internal
