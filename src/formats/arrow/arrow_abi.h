// The two structs of Arrow's C data interface, whose layout its specification
// fixes for good, under the guard that it prescribes.

#ifndef PIPELINE_FORMATS_ARROW_ARROW_ABI_H_
#define PIPELINE_FORMATS_ARROW_ARROW_ABI_H_

#include <cstdint>

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;  // Or -1, if it has not been counted.
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

#endif  // ARROW_C_DATA_INTERFACE

#endif  // PIPELINE_FORMATS_ARROW_ARROW_ABI_H_
