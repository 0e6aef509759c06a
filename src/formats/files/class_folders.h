// The folders that some files lie in, as the classes of those files.

#ifndef PIPELINE_FORMATS_FILES_CLASS_FOLDERS_H_
#define PIPELINE_FORMATS_FILES_CLASS_FOLDERS_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

class ClassFolders {
 public:
  // `specs` are what the files were named by.
  ClassFolders(const Files& specs, const std::vector<FileInfo>& files);

  // Sorted. Refuses layouts whose numbers would be wrong without anyone
  // noticing.
  std::vector<std::string> Names() const;
  // For each file, the index of the nearest folder above it that is a class.
  std::vector<int64_t> Labels(const std::vector<std::string>& classes) const;

 private:
  struct Folder {
    std::filesystem::path path;
    std::string first_file;
    std::set<std::string_view> contents{};  // Such as "images".
  };

  void CheckSiblings() const;
  void CheckContents() const;

  std::set<std::filesystem::path> roots_;  // Where the specs begin to search.
  std::vector<Folder> folders_;
  std::vector<size_t> of_file_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_FILES_CLASS_FOLDERS_H_
