// How a Dataset runs the user's own functions.
//
// They run on threads of their own, so they may block, and their results keep
// the records' order. They may be called again for a record when a state is
// restored, and must then answer the same. An exception reaches the Loader's
// caller as itself, after the elements before it. Returned tensors are copied
// before the next call.

#ifndef PIPELINE_CALLBACKS_H_
#define PIPELINE_CALLBACKS_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "pipeline/element.h"

namespace pipeline {

struct CallbackOptions {
  // How many calls may run at once. With 1, they are also made in order.
  int concurrency = 1;
  // The results' fields, which lets later stages be checked when they are
  // built. Without it, the first result of a pass settles names, dtypes and
  // ranks, and every size counts as one that varies. Filter() keeps its
  // input's.
  std::vector<Field> fields{};
  // If set, is handed each run of calls, a few milliseconds' worth, and must
  // make it: a place to take a lock once for many records.
  std::function<void(const std::function<void()>& calls)> around{};
  // For Map(): its results, and not its input's, are the records whose content
  // Split() goes by, as when it loads what an index stands for.
  bool is_source = false;
};

struct RandomMapOptions {
  uint64_t seed = 0;
  CallbackOptions callback{};
};

}  // namespace pipeline

#endif  // PIPELINE_CALLBACKS_H_
