// What identifies a set of files, wherever it has been moved.

#ifndef PIPELINE_SHARDING_FINGERPRINT_H_
#define PIPELINE_SHARDING_FINGERPRINT_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// The folder that holds all the files, with its final slash. It may be empty.
std::string CommonFolder(const std::vector<FileInfo>& files);
// A hash of the files' names, relative to that folder.
uint64_t HashNames(const std::vector<FileInfo>& files);
// "revision=COMMIT, " for each commit on the Hub that they are of. It must come
// first, since a state holds only the beginning of a long text.
std::string DescribeRevisions(const std::vector<FileInfo>& files);
// That, the numbers of files and bytes, and hashes of the names and sizes.
std::string DescribeFiles(const std::vector<FileInfo>& files);

// Hashes a few bytes of up to four of `files` files, so that a state detects
// data that was rewritten with the same names and sizes. This is part of the
// state's format. `locate` returns the file at an index, with a name that can
// be opened.
std::vector<int64_t> SampleContents(
    int64_t files, const std::function<FileInfo(int64_t)>& locate);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_FINGERPRINT_H_
