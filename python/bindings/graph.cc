#include "pipeline/graph.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

using Strings = std::vector<std::string>;

// Op records pass between the languages in wire format.
std::vector<GraphOpCreation> ParseAll(const Strings& serialized) {
  std::vector<GraphOpCreation> ops;
  ops.reserve(serialized.size());
  for (const std::string& op : serialized) {
    ops.push_back(GraphOpCreation::Parse(op));
  }
  return ops;
}

// The fields in the order of their numbers, and then the unknown ones.
nb::tuple ParseOp(const nb::bytes& serialized) {
  const GraphOpCreation op = GraphOpCreation::Parse(View(serialized));
  nb::object location = nb::none();
  if (op.has_code_location()) {
    const CodeLocation& at = op.code_location();
    location = nb::make_tuple(at.host_name, at.stack_frame_ids,
                              ToBytes(at.unknown_fields));
  }
  return nb::make_tuple(op.op_type(), op.op_name(), op.graph_name(),
                        op.graph_id(), op.device_name(), op.input_names(),
                        op.num_outputs(), location, op.output_tensor_ids(),
                        ToBytes(op.unknown_fields()));
}

// The reverse of ParseOp().
nb::bytes SerializeOp(const nb::tuple& fields) {
  const auto text = [](nb::handle field) {
    return nb::cast<std::string>(field);
  };
  GraphOpCreation::Builder builder(GraphOpCreation::Parse(text(fields[9])));
  builder.SetOpType(text(fields[0]))
      .SetOpName(text(fields[1]))
      .SetGraphName(text(fields[2]))
      .SetGraphId(text(fields[3]))
      .SetDeviceName(text(fields[4]))
      .SetInputNames(nb::cast<Strings>(fields[5]))
      .SetNumOutputs(nb::cast<int32_t>(fields[6]))
      .SetOutputTensorIds(nb::cast<std::vector<int32_t>>(fields[8]));
  if (const nb::object at = fields[7]; !at.is_none()) {
    builder.SetCodeLocation(
        {text(at[0]), nb::cast<Strings>(at[1]), text(at[2])});
  }
  return ToBytes(builder.Build().Serialize());
}

nb::tuple ReadDump(const std::string& folder) {
  const GraphDump dump = Unlocked([&] { return ReadGraphDump(folder); });
  nb::list ops;
  for (const GraphOpCreation& op : dump.ops)
    ops.append(ToBytes(op.Serialize()));
  return nb::make_tuple(ops, dump.frames, dump.sources);
}

}  // namespace

void BindGraph(nb::module_& module) {
  module.def("parse_op", &ParseOp);
  module.def("serialize_op", &SerializeOp);
  module.def("stack_trace", [](const nb::bytes& op, const StackFrames& frames) {
    return StackTrace(GraphOpCreation::Parse(View(op)), frames);
  });
  module.def("made_at", [](const nb::bytes& op, const StackFrames& frames) {
    return MadeAt(GraphOpCreation::Parse(View(op)), frames);
  });
  module.def("to_dot", [](const Strings& ops, const StackFrames& frames) {
    return ToDot(ParseAll(ops), frames);
  });
  module.def(
      "dump_graph",
      [](const Strings& ops, const std::string& folder,
         const StackFrames& frames) {
        DumpGraph(ParseAll(ops), folder, frames);
      },
      ReleaseGil());
  module.def("read_graph_dump", &ReadDump);
}

}  // namespace pipeline::python
