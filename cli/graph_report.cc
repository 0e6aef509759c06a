// What `infeed graph` prints as text.

#include <fmt/core.h>

#include <map>

#include "cli/report.h"
#include "cli/text.h"

namespace pipeline::cli {
namespace {

std::vector<std::string> RowOf(const GraphOpCreation& op,
                               const StackFrames& frames) {
  std::string inputs;
  for (const std::string& input : op.input_names()) {
    inputs += (inputs.empty() ? "" : " ") + input;
  }
  const std::optional<Location> at = MadeAt(op, frames);
  return {op.op_name(), op.op_type(), inputs.empty() ? "-" : inputs,
          at ? fmt::format("{}:{}", at->file, at->line) : "-"};
}

}  // namespace

std::string TextReport(const GraphDump& dump) {
  if (dump.ops.empty()) return "The dump has no ops.\n";
  // TensorFlow mixes the ops of nested graphs.
  std::vector<const GraphOpCreation*> firsts;
  std::map<std::string, Rows> tables;
  for (const GraphOpCreation& op : dump.ops) {
    Rows& rows = tables[op.graph_id()];
    if (rows.empty()) {
      firsts.push_back(&op);
      rows.push_back({"op", "type", "inputs", "made at"});
    }
    rows.push_back(RowOf(op, dump.frames));
  }
  std::string text;
  for (const GraphOpCreation* op : firsts) {
    const Rows& rows = tables.at(op->graph_id());
    const std::string& name = op->graph_name();
    text += fmt::format("{}graph {}({}), {}\n{}", text.empty() ? "" : "\n",
                        name.empty() ? "" : Escaped(name) + " ",
                        Escaped(op->graph_id()),
                        Counted(std::ssize(rows) - 1, "op"), Table(rows));
  }
  return text;
}

}  // namespace pipeline::cli
