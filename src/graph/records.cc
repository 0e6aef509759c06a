// How the public handles give their ops' records.

#include <set>

#include "pipeline/dataset.h"
#include "pipeline/graph.h"
#include "pipeline/queue.h"
#include "pipeline/reader.h"
#include "src/queues/queue_resource.h"
#include "src/readers/reader_resource.h"
#include "src/runtime/op.h"

namespace pipeline {

GraphOpCreation Queue::creation() const { return resource_->info().Creation(); }

GraphOpCreation Reader::creation() const {
  return resource_->info().Creation();
}

std::vector<GraphOpCreation> Dataset::Graph() const {
  std::vector<GraphOpCreation> ops;
  std::set<const internal::Op*> seen;
  for (const internal::Op* op : op_->Lineage()) {
    if (seen.insert(op).second) ops.push_back(op->info().Creation());
  }
  return ops;
}

std::string Dataset::ToDot() const { return pipeline::ToDot(Graph()); }

void Dataset::DumpGraph(const std::string& folder) const {
  pipeline::DumpGraph(Graph(), folder);
}

}  // namespace pipeline
