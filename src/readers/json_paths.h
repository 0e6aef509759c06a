// The keys that lead from an object to the values that are wanted.

#ifndef PIPELINE_READERS_JSON_PATHS_H_
#define PIPELINE_READERS_JSON_PATHS_H_

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal {

class JsonPaths {
 public:
  struct Node {
    // Most keys differ in length, which is quick to compare.
    struct Shorter {
      using is_transparent = void;
      bool operator()(std::string_view a, std::string_view b) const {
        return a.size() != b.size() ? a.size() < b.size() : a < b;
      }
    };

    // Null if nothing under that key, or that index of a list, is wanted.
    const Node* Find(std::string_view key) const {
      const auto found = children.find(key);
      return found == children.end() ? nullptr : found->second;
    }

    std::optional<size_t> field;  // The index of the name that ends here.
    std::map<std::string, const Node*, Shorter> children;
  };

  // With `nested`, a dot in a name may be a step down as well as part of a key.
  JsonPaths(const std::vector<std::string>& names, bool nested) {
    for (size_t field = 0; field < names.size(); ++field) {
      const std::string& name = names[field];
      std::vector<size_t> dots;
      for (size_t end = 0; end <= name.size(); ++end) {
        if (end < name.size() && !(nested && name[end] == '.')) continue;
        const Node* node = &nodes_[name.substr(0, end)];
        root_.children[name.substr(0, end)] = node;
        for (const size_t dot : dots) {
          nodes_[name.substr(0, dot)]
              .children[name.substr(dot + 1, end - dot - 1)] = node;
        }
        dots.push_back(end);
      }
      nodes_[name].field = field;
    }
  }
  JsonPaths(const JsonPaths&) = delete;
  JsonPaths& operator=(const JsonPaths&) = delete;

  const Node& root() const { return root_; }

 private:
  Node root_;
  std::map<std::string, Node> nodes_;  // By the path so far.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_JSON_PATHS_H_
