// The keys that lead from an object to the values that are wanted.

#ifndef PIPELINE_TEXT_JSON_PATHS_H_
#define PIPELINE_TEXT_JSON_PATHS_H_

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pipeline::internal {

class JsonPaths {
 public:
  class Node {
   public:
    // Null if nothing under that key, or that index of a list, is wanted. Keys
    // mostly come in the same order, so it tries the child `next` first, and
    // updates that. Begin each object with 0.
    const Node* Find(std::string_view key, size_t& next) const {
      if (next >= children_.size() || children_[next].first != key) {
        const auto found = places_.find(key);
        if (found == places_.end()) return nullptr;
        next = found->second;
      }
      return children_[next++].second;
    }
    const Node* Find(std::string_view key) const {
      size_t next = 0;
      return Find(key, next);
    }

    bool is_leaf() const { return children_.empty(); }
    // The index of the name that ends here.
    std::optional<size_t> field() const { return field_; }

   private:
    friend class JsonPaths;

    void Add(const std::string& key, const Node* child) {
      if (places_.emplace(key, children_.size()).second)
        children_.emplace_back(key, child);
    }

    std::optional<size_t> field_;
    std::vector<std::pair<std::string, const Node*>> children_;
    std::map<std::string, size_t, std::less<>> places_;
  };

  // With `nested`, a dot in a name may be a step down as well as part of a key.
  JsonPaths(const std::vector<std::string>& names, bool nested) {
    for (size_t field = 0; field < names.size(); ++field) {
      const std::string& name = names[field];
      std::vector<size_t> dots;
      for (size_t end = 0; end <= name.size(); ++end) {
        if (end < name.size() && !(nested && name[end] == '.')) continue;
        const Node* node = &nodes_[name.substr(0, end)];
        root_.Add(name.substr(0, end), node);
        for (const size_t dot : dots) {
          nodes_[name.substr(0, dot)].Add(name.substr(dot + 1, end - dot - 1),
                                          node);
        }
        dots.push_back(end);
      }
      nodes_[name].field_ = field;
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

#endif  // PIPELINE_TEXT_JSON_PATHS_H_
