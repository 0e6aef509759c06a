#include "src/formats/files/class_folders.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "pipeline/dataset.h"
#include "pipeline/sniff.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/sharding/filespec.h"

namespace pipeline {
namespace internal {
namespace {

// Spelt out, since "." and ".." are not the names of classes.
std::filesystem::path FolderAbove(std::string_view name) {
  return std::filesystem::absolute(RedactUrl(name))
      .lexically_normal()
      .parent_path();
}

bool IsSplitName(const std::filesystem::path& folder) {
  const std::string name = Lowered(folder.string());
  return name == "train" || name == "training" || name == "val" ||
         name == "valid" || name == "validation" || name == "dev" ||
         name == "test" || name == "testing";
}

std::string_view ContentsOf(std::string_view name) {
  const FileKind kind = TypeOfName(name).kind;
  if (kind == FileKind::kImage) return "images";
  if (kind == FileKind::kAudio) return "audio";
  if (kind == FileKind::kVideo) return "videos";
  if (kind == FileKind::kArray) return "arrays";
  const std::string extension = Extension(name);
  for (const char* about : {"json", "xml", "csv", "md", "yaml", "yml"}) {
    if (extension == about) return "structured text";
  }
  return "other files";
}

class ClassFolders {
 public:
  ClassFolders(const Files& specs, const std::vector<FileInfo>& files) {
    std::map<std::string_view, size_t> seen;
    for (const FileInfo& file : files) {
      const std::string_view name = file.name;
      const auto [entry, is_new] =
          seen.emplace(name.substr(0, name.rfind('/') + 1), folders_.size());
      if (is_new) folders_.push_back({FolderAbove(name), file.name});
      folders_[entry->second].contents.insert(ContentsOf(name));
      of_file_.push_back(entry->second);
    }
    std::set<std::string_view> searches(specs.specs().begin(),
                                        specs.specs().end());
    for (const FileInfo& file : files) searches.erase(file.name);
    for (const std::string_view spec : searches) {
      const size_t wildcard = spec.find_first_of("*?[{");
      roots_.insert(FolderAbove(std::string(spec.substr(0, wildcard)) +
                                (wildcard == spec.npos ? "/*" : "*")));
    }
  }

  // Sorted. Refuses layouts whose numbers would be wrong without anyone
  // noticing.
  std::vector<std::string> Names() const {
    std::map<std::filesystem::path, const Folder*> by_path;
    std::set<std::string> names;
    for (const Folder& folder : folders_) {
      by_path.emplace(folder.path, &folder);
      names.insert(folder.path.filename());
    }
    for (const Folder& folder : folders_) {
      for (auto up = folder.path; up.has_relative_path();) {
        up = up.parent_path();
        const auto outer = by_path.find(up);
        if (outer == by_path.end()) continue;
        FailArgument(
            "The class folder of {} lies inside that of {}. Leave out stray "
            "files with a pattern such as 'train/*/*.jpg', or name the folders "
            "that count in {}.",
            Quote(folder.first_file), Quote(outer->second->first_file),
            Option("`classes`"));
      }
    }
    if (names.size() == 1 && by_path.size() > 1) {
      FailArgument(
          "Every file lies in a folder named {}, as {} does, so all would have "
          "one label. Name the folders that count in {}.",
          Quote(*names.begin()), Quote(folders_[0].first_file),
          Option("`classes`"));
    }
    CheckSiblings();
    CheckContents();
    return {names.begin(), names.end()};
  }

  std::vector<int64_t> Labels(const std::vector<std::string>& classes) const {
    std::map<std::string, int64_t> numbers;
    for (const std::string& name : classes) {
      if (!numbers.emplace(name, std::ssize(numbers)).second) {
        FailArgument("The class {} is given twice.", Quote(name));
      }
    }
    std::vector<int64_t> of_folder;
    for (const Folder& folder : folders_) {
      auto up = folder.path;
      for (; !numbers.contains(up.filename()); up = up.parent_path()) {
        if (up.has_relative_path()) continue;
        FailArgument("{} lies in the folder {}, which is not among {}.",
                     Quote(folder.first_file),
                     Quote(folder.path.filename().string()),
                     Option("`classes`"));
      }
      of_folder.push_back(numbers[up.filename()]);
    }
    std::vector<int64_t> labels;
    labels.reserve(of_file_.size());
    for (const size_t folder : of_file_) labels.push_back(of_folder[folder]);
    return labels;
  }

 private:
  struct Folder {
    std::filesystem::path path;
    std::string first_file;
    std::set<std::string_view> contents{};  // Such as "images".
  };

  // train/cat/day1/a.jpg is laid out just as data/train/cat/a.jpg is.
  void CheckSiblings() const {
    const auto parent = [](const Folder& folder) {
      return folder.path.parent_path();
    };
    const auto other =
        std::ranges::find_if(folders_, [&](const Folder& folder) {
          return parent(folder) != parent(folders_[0]);
        });
    const auto was_named = [&](const Folder& folder) {
      return (roots_.contains(parent(folder)) ||
              roots_.contains(folder.path)) &&
             !IsSplitName(folder.path.filename());
    };
    std::map<std::filesystem::path, std::set<std::string>> splits;
    std::map<std::string, int> uses;
    for (const Folder& folder : folders_) {
      splits[parent(folder)].insert(folder.path.filename());
      ++uses[folder.path.filename()];
    }
    // Unlike val/images, a split has some of the others' classes.
    const auto is_split = [&](const auto& split) {
      return IsSplitName(split.first.filename()) &&
             std::ranges::any_of(split.second, [&](const std::string& name) {
               return uses[name] > 1;
             });
    };
    if (other == folders_.end() || std::ranges::all_of(folders_, was_named) ||
        std::ranges::all_of(splits, is_split))
      return;
    FailArgument(
        "The folders of {} and {} do not lie side by side, so the first one's "
        "class may be {} or {}. Name the folders that count in {}, or read one "
        "split at a time.",
        Quote(folders_[0].first_file), Quote(other->first_file),
        Quote(folders_[0].path.filename().string()),
        Quote(parent(folders_[0]).filename().string()), Option("`classes`"));
  }

  // A folder that is no class would take a number, and shift those after it.
  void CheckContents() const {
    std::map<std::string_view, size_t> folders_with;
    for (const Folder& folder : folders_) {
      for (const std::string_view contents : folder.contents)
        ++folders_with[contents];
    }
    const std::string_view usual =
        std::ranges::max_element(folders_with, {}, [](const auto& each) {
          return each.second;
        })->first;
    for (const Folder& folder : folders_) {
      const std::string name = folder.path.filename();
      const bool lacks = !folder.contents.contains(usual);
      if (!lacks &&
          (folders_.size() == 1 || !EqualsLowered(name, "annotations")))
        continue;
      FailArgument(
          "The folder {}, where {} lies, does not look like a class{}. Leave "
          "it out with a pattern such as 'train/*/*.jpg'. If it is one, name "
          "all the classes in {}.",
          Quote(name), Quote(folder.first_file),
          lacks ? fmt::format(": others hold {}, and it has none", usual) : "",
          Option("`classes`"));
    }
  }

  std::set<std::filesystem::path> roots_;  // Where the specs begin to search.
  std::vector<Folder> folders_;
  std::vector<size_t> of_file_;
};

}  // namespace

std::vector<int64_t> ClassLabels(const Files& specs,
                                 const std::vector<FileInfo>& files,
                                 const std::vector<std::string>& classes) {
  const ClassFolders folders(specs, files);
  return folders.Labels(classes.empty() ? folders.Names() : classes);
}

}  // namespace internal

std::vector<std::string> FindClasses(const Files& files) {
  return internal::ClassFolders(
             files, internal::ExpandSpecs(files, SourceOptions{}.max_shards,
                                          internal::Folders::kOpened))
      .Names();
}

}  // namespace pipeline
