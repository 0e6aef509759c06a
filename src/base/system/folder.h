// Lists a local folder. libstdc++'s directory iterators are not used, since
// they end the program if memory runs out.

#ifndef PIPELINE_BASE_SYSTEM_FOLDER_H_
#define PIPELINE_BASE_SYSTEM_FOLDER_H_

#include <dirent.h>

#include <functional>

namespace pipeline::internal {

// Calls `use` with each entry but "." and "..", in no order. False, with errno
// set, if the folder cannot be listed to its end.
bool ForEachEntry(const char* folder,
                  const std::function<void(const dirent&)>& use);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SYSTEM_FOLDER_H_
