#include <fmt/core.h>

#include <map>
#include <utility>

#include "pipeline/dataset.h"
#include "pipeline/graph.h"
#include "src/base/text.h"

namespace pipeline {
namespace {

// For a label in double quotes, where Graphviz also expands "&amp;" and "\N".
std::string Escape(std::string_view text) {
  std::string escaped;
  for (const char c : Escaped(internal::ToUtf8(text))) {
    if (c == '&') {
      escaped += "&amp;";
    } else {
      if (c == '"' || c == '\\') escaped += '\\';
      escaped += c;
    }
  }
  return escaped;
}

std::string Label(const GraphOpCreation& op, const StackFrames& frames) {
  std::string label = Escape(op.op_name()) + "\\n" + Escape(op.op_type());
  if (const std::optional<Location> at = MadeAt(op, frames)) {
    label += fmt::format("\\n{}:{}", Escape(at->file), at->line);
  }
  return label;
}

}  // namespace

std::string ToDot(const std::vector<GraphOpCreation>& ops,
                  const StackFrames& frames) {
  std::string dot = "digraph {\n  node [shape=box];\n";
  // Names are unique only within a graph, so nodes go by number.
  std::map<std::pair<std::string, std::string>, size_t> nodes;
  std::vector<const GraphOpCreation*> drawn;
  for (const GraphOpCreation& op : ops) {
    if (!nodes.try_emplace({op.graph_id(), op.op_name()}, nodes.size())
             .second) {
      continue;
    }
    dot +=
        fmt::format("  n{} [label=\"{}\"];\n", drawn.size(), Label(op, frames));
    drawn.push_back(&op);
  }
  for (size_t to = 0; to < drawn.size(); ++to) {
    for (const std::string& input : drawn[to]->input_names()) {
      const std::string name = input.substr(0, input.rfind(':'));
      const auto [from, unlisted] =
          nodes.try_emplace({drawn[to]->graph_id(), name}, nodes.size());
      if (unlisted) {
        dot += fmt::format("  n{} [label=\"{}\", style=dashed];\n",
                           from->second, Escape(name));
      }
      const std::string slot = input.substr(name.size());
      dot += fmt::format("  n{} -> n{}{};\n", from->second, to,
                         slot.empty() || slot == ":0"
                             ? ""
                             : " [label=\"" + Escape(slot.substr(1)) + "\"]");
    }
  }
  return dot + "}\n";
}

std::string Dataset::ToDot() const { return pipeline::ToDot(Graph()); }

}  // namespace pipeline
