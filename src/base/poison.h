// Tells AddressSanitizer which parts of an allocation are in use. In other
// builds it does nothing.

#ifndef PIPELINE_BASE_POISON_H_
#define PIPELINE_BASE_POISON_H_

#include <cstddef>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define PIPELINE_ADDRESS_SANITIZER
#endif
#endif
#ifdef __SANITIZE_ADDRESS__
#define PIPELINE_ADDRESS_SANITIZER
#endif

#ifdef PIPELINE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace pipeline::internal {

#ifdef PIPELINE_ADDRESS_SANITIZER
constexpr bool kAddressSanitizer = true;
inline void Poison(const char* data, size_t size) {
  __asan_poison_memory_region(data, size);
}
inline void Unpoison(const char* data, size_t size) {
  __asan_unpoison_memory_region(data, size);
}
#else
constexpr bool kAddressSanitizer = false;
inline void Poison(const char* /*data*/, size_t /*size*/) {}
inline void Unpoison(const char* /*data*/, size_t /*size*/) {}
#endif

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_POISON_H_
