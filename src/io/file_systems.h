// The FileSystem for a URL, and calls to it that can be interrupted.

#ifndef PIPELINE_IO_FILE_SYSTEMS_H_
#define PIPELINE_IO_FILE_SYSTEMS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/file_system.h"

namespace pipeline::internal {

// Throws Unimplemented for an unknown scheme, unless there is a fallback.
std::shared_ptr<FileSystem> FileSystemFor(const std::string& url);
// Throws if the fallback does not know the scheme either.
void CheckScheme(const std::string& url);

// Nothing if there is no such file. It gives up when this thread's TaskHost
// does.
std::optional<FileInfo> StatUrl(const std::string& url);

// These have the environment variables read again, so call them only on the
// thread that builds a Dataset.
void ForgetEnvironment();
std::vector<std::optional<FileInfo>> StatUrls(std::vector<std::string> urls);
std::vector<FileInfo> ListUrls(const std::string& prefix, bool recursive);

// Fills all of `out`, on this thread.
void ReadFully(FileSystem& file_system, const FileInfo& file, int64_t offset,
               std::span<char> out, const std::stop_token& stop);

[[noreturn]] void FailMissingFile(const std::string& url,
                                  std::string_view context = "");

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_FILE_SYSTEMS_H_
