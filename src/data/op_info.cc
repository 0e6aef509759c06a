#include "src/data/op_info.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <new>
#include <utility>

#include "src/base/fail.h"
#include "src/base/frame_id.h"
#include "src/base/op_names.h"
#include "src/base/random.h"
#include "src/base/text.h"

namespace pipeline::internal {
namespace {

// All of a process's ops are in one graph. A forked child keeps it, since its
// ops may build on inherited ones.
std::string GraphId() {
  // Not a guarded static: a fork during its initialisation would hang a child.
  static constinit std::atomic<uint64_t> id = 0;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  uint64_t unset = 0;
  id.compare_exchange_strong(
      unset,
      Hash({static_cast<uint64_t>(now), static_cast<uint64_t>(getpid())}) | 1);
  return fmt::format("{:016x}", id.load());
}

int32_t NextOutputId() {
  static constinit std::atomic<uint64_t> count = 0;
  return static_cast<int32_t>(count++ % INT32_MAX) + 1;
}

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return ToUtf8(name.data());
}

// "record 3 at offset 72", as far as they are known.
std::string RecordString(const RecordPlace& place) {
  const std::string record =
      place.record < 0 ? "the record" : fmt::format("record {}", place.record);
  return place.offset < 0
             ? record
             : fmt::format("{} at offset {}", record, place.offset);
}

}  // namespace

std::string RecordText(const RecordPlace& place) {
  return fmt::format("{}, {}", Quote(place.file), RecordString(place));
}

Error AtRecord(const Error& error, RecordPlace place) {
  const std::string message =
      fmt::format("{}: {}", RecordText(place), error.marked_message());
  return {error.code(), message, std::move(place)};
}

OpInfo OpInfo::Create(std::string type, Location location,
                      const std::string& wanted_name) {
  std::string base = ToUtf8(wanted_name.empty() ? type : wanted_name);
  std::replace(base.begin(), base.end(), ':', '_');  // It precedes a slot.
  OpName name = TakeOpName(base, !wanted_name.empty());
  return {.type = std::move(type),
          .name = std::move(name.text),
          .location = std::move(location),
          .host = HostName(),
          .inputs = {},
          .output_id = NextOutputId(),
          .name_lease = std::move(name.lease)};
}

GraphOpCreation OpInfo::Creation() const {
  GraphOpCreation::Builder builder;
  for (const std::string& input : inputs) builder.AddInputName(input + ":0");
  return builder.SetOpType(ToUtf8(type))
      .SetOpName(name)
      .SetGraphName("infeed")
      .SetGraphId(GraphId())
      .SetDeviceName("/job:localhost/replica:0/task:0/device:CPU:0")
      .SetNumOutputs(1)
      .SetCodeLocation({host, {FrameId(location)}})
      .AddOutputTensorId(output_id)
      .Build();
}

Error OpInfo::Annotate(const Error& error) const {
  const std::string message =
      std::string(error.marked_message()) +
      MarkAsOp(fmt::format(" [{}, made at {}:{}]", label(), location.file,
                           location.line));
  return error.place() != nullptr ? Error(error.code(), message, *error.place())
                                  : Error(error.code(), message);
}

Error OpInfo::Annotate(const Error& error, RecordPlace place) const {
  return Annotate(AtRecord(error, std::move(place)));
}

Error OpInfo::Annotate(const Error& error, const Address& address) const {
  if (address.origin == nullptr) return Annotate(error);
  return Annotate(error, address.origin->PlaceOf(address));
}

std::exception_ptr OpInfo::AnnotateCurrent(const Address& address) const {
  try {
    throw;
  } catch (const Error& error) {
    // One that has a place comes from upstream, and is annotated already.
    if (error.place() != nullptr) return std::current_exception();
    return std::make_exception_ptr(Annotate(error, address));
  } catch (const std::bad_alloc&) {
    return std::make_exception_ptr(
        Annotate(Error(Code::kResourceExhausted, "Out of memory."), address));
  } catch (...) {
    return std::current_exception();
  }
}

std::exception_ptr OpInfo::AnnotateIfPossible(
    const std::exception_ptr& error) const noexcept {
  try {
    try {
      if (error) std::rethrow_exception(error);
    } catch (...) {
      return AnnotateCurrent();
    }
  } catch (const std::bad_alloc&) {
    return error;
  }
  return nullptr;
}

}  // namespace pipeline::internal
