#include "src/core/op_info.h"

#include <map>
#include <new>
#include <utility>

#include "src/core/fail.h"
#include "src/core/process.h"

namespace pipeline::internal {
namespace {

std::string UniqueName(const std::string& base) {
  const std::lock_guard lock(ProcessMutex());
  static auto& uses = *new std::map<std::string, int64_t>;
  const int64_t earlier = uses[base]++;
  return earlier == 0 ? base : fmt::format("{}_{}", base, earlier);
}

}  // namespace

OpInfo OpInfo::Create(std::string type, Location location,
                      const std::string& wanted_name) {
  std::string name = UniqueName(wanted_name.empty() ? type : wanted_name);
  return {std::move(type), std::move(name), std::move(location)};
}

Error OpInfo::Blame(const Error& error) const {
  const std::string message =
      fmt::format("{} [{}, made at {}:{}]", error.message(), name,
                  location.file, location.line);
  return error.place() != nullptr ? Error(error.code(), message, *error.place())
                                  : Error(error.code(), message);
}

Error OpInfo::Blame(const Error& error, RecordPlace place) const {
  const std::string message =
      fmt::format("{}, record {} at offset {}: {}", Quote(place.file),
                  place.record, place.offset, error.message());
  return Blame(Error(error.code(), message, std::move(place)));
}

Error OpInfo::Blame(const Error& error, const Address& address) const {
  if (address.origin == nullptr) return Blame(error);
  return Blame(error, RecordPlace{address.origin->FileName(address.file),
                                  address.record, address.offset});
}

std::exception_ptr OpInfo::BlameCurrent(const Address& address) const {
  try {
    throw;
  } catch (const Error& error) {
    // One that has a place comes from upstream, and is blamed already.
    if (error.place() != nullptr) return std::current_exception();
    return std::make_exception_ptr(Blame(error, address));
  } catch (const std::bad_alloc&) {
    return std::make_exception_ptr(
        Blame(Error(Code::kResourceExhausted, "Out of memory."), address));
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace pipeline::internal
