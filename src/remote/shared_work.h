// Work that many threads need at once, and only one should do.

#ifndef PIPELINE_REMOTE_SHARED_WORK_H_
#define PIPELINE_REMOTE_SHARED_WORK_H_

#include <functional>
#include <stop_token>
#include <string>

namespace pipeline::internal {

// Calls `work`, unless another thread of this process is doing the work of that
// key. Then it waits for that thread, and throws what that has thrown. It also
// returns if that thread was stopped, so check that the result is there.
void DoOrAwait(const std::string& key, const std::stop_token& stop,
               const std::function<void()>& work);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_SHARED_WORK_H_
