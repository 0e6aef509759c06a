// Throwing and wording errors.

#ifndef PIPELINE_BASE_FAIL_H_
#define PIPELINE_BASE_FAIL_H_

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "pipeline/error.h"
#include "src/base/system/affinity.h"

namespace pipeline::internal {

template <typename... Args>
[[noreturn]] [[gnu::cold]] void Fail(Code code,
                                     fmt::format_string<Args...> format,
                                     Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] [[gnu::cold]] void FailArgument(fmt::format_string<Args...> format,
                                             Args&&... args) {
  Fail(Code::kInvalidArgument, format, std::forward<Args>(args)...);
}

// Throws `error` again, with a file's name before its message.
[[noreturn]] void FailInFile(std::string_view name, const Error& error);

// `words`, marked as a MessagePart of the kind kOp.
std::string MarkAsOp(std::string_view words);

// These throw InvalidArgument, naming the option, if its value is too small.
inline int64_t CheckPositive(std::string_view option, int64_t value) {
  if (value < 1)
    FailArgument("{} is {}, but must be at least 1.", option, value);
  return value;
}
inline void CheckNotNegative(std::string_view option, int64_t value) {
  if (value < 0)
    FailArgument("{} is {}, but must be at least 0.", option, value);
}

// Call it in a catch block that would go on filling a block. It rethrows
// std::bad_alloc, which may have left half a row there.
void RethrowFailedAllocation();

// Calls `start`, which starts a thread, and returns its result. The thread may
// use all of the process's CPUs, even if OpenMP has bound the caller to one.
template <typename Start>
decltype(auto) StartingThread(const Start& start) {
  const ScopedUnbind unbound;
  try {
    return start();
  } catch (const std::system_error& error) {
    Fail(Code::kResourceExhausted,
         "Cannot start a thread: {}. The process has too many, or too little "
         "memory for another.",
         error.what());
  }
}

// In single quotes, with control characters escaped: names come from files.
std::string Quote(std::string_view text);

// "a, b, c", from `describe` of each item.
template <typename Items, typename Describe>
std::string Join(const Items& items, const Describe& describe) {
  std::string joined;
  const char* separator = "";
  for (const auto& item : items) {
    joined += std::exchange(separator, ", ");
    joined += describe(item);
  }
  return joined;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_FAIL_H_
