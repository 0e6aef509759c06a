// Queues and readers that are found by name.
//
// Everyone in the process who makes a queue with the same `container` and
// `shared_name` gets the same queue, and likewise for readers. It outlives its
// handles, until the container is reset. An empty container is the default
// one, "localhost". Asking with other attributes is an InvalidArgument that
// shows both sets. All functions are thread-safe.

#ifndef PIPELINE_RESOURCES_H_
#define PIPELINE_RESOURCES_H_

#include <string>
#include <string_view>
#include <vector>

namespace pipeline {

// Forgets the container's resources, and closes its queues so that waiting
// calls return. Handles that remain are still safe to use.
void ResetContainer(std::string_view container = "");

// The shared names in the container, sorted.
std::vector<std::string> ListContainer(std::string_view container = "");

}  // namespace pipeline

#endif  // PIPELINE_RESOURCES_H_
