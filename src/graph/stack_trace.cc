#include <algorithm>

#include "pipeline/graph.h"
#include "src/base/fail.h"
#include "src/base/frame_id.h"

namespace pipeline {

std::vector<Location> StackTrace(const GraphOpCreation& op,
                                 const StackFrames& frames) {
  std::vector<Location> trace;
  for (const std::string& id : op.code_location().stack_frame_ids) {
    const auto found = frames.find(id);
    const std::optional<Location> frame =
        found != frames.end() ? found->second : internal::ParseFrameId(id);
    if (!frame) {
      internal::FailArgument(
          "The op {} has the stack frame {}, which is not among those given.",
          internal::Quote(op.op_name()), internal::Quote(id));
    }
    trace.push_back(*frame);
  }
  return trace;
}

std::optional<Location> MadeAt(const GraphOpCreation& op,
                               const StackFrames& frames) {
  const std::vector<Location> trace = StackTrace(op, frames);
  if (trace.empty()) return std::nullopt;
  // TensorFlow's traces end deep inside TensorFlow.
  const auto users = std::find_if(trace.rbegin(), trace.rend(), [](auto& at) {
    return at.file.find("/site-packages/") == std::string::npos &&
           at.file.find("/dist-packages/") == std::string::npos;
  });
  return users != trace.rend() ? *users : trace.back();
}

}  // namespace pipeline
