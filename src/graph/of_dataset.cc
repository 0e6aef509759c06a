#include "pipeline/dataset.h"
#include "pipeline/graph.h"

namespace pipeline {

std::string Dataset::ToDot() const { return pipeline::ToDot(Graph()); }

void Dataset::DumpGraph(const std::string& folder) const {
  pipeline::DumpGraph(Graph(), folder);
}

}  // namespace pipeline
