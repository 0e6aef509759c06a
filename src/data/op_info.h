// Who an op is and who made it: its creation record, and errors that quote it.

#ifndef PIPELINE_DATA_OP_INFO_H_
#define PIPELINE_DATA_OP_INFO_H_

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/error.h"
#include "pipeline/graph.h"
#include "pipeline/location.h"
#include "src/data/block.h"

namespace pipeline::internal {

// "'a.tar', record 3 at offset 72", as far as that is known.
std::string RecordText(const RecordPlace& place);
// The same error, beginning with that text and a colon.
Error AtRecord(const Error& error, RecordPlace place);

struct OpInfo {
  std::string type;
  std::string name;  // Unique in the process: "Batch", "Batch_1", ...
  Location location;
  std::string host;
  std::vector<std::string> inputs;  // Ops' names.
  // Every op has one output: its stream, or its handle.
  int32_t output_id = 0;
  std::shared_ptr<const void> name_lease;

  // `name` is based on `wanted_name`, or else on the type.
  static OpInfo Create(std::string type, Location location,
                       const std::string& wanted_name = "");

  GraphOpCreation Creation() const;
  // What messages call it. For an op of a Dataset that is what the user wrote,
  // such as "read_parquet", whichever ops the call was made into.
  const std::string& label() const {
    return location.callee.empty() ? name : location.callee;
  }

  // The same error, ending in this op's label and line.
  Error Annotate(const Error& error) const;
  // Also beginning with the record's place.
  Error Annotate(const Error& error, RecordPlace place) const;
  Error Annotate(const Error& error, const Address& address) const;

  // For a catch block: the current exception, annotated if it is an Error or a
  // failed allocation.
  std::exception_ptr AnnotateCurrent(const Address& address = {}) const;
  // Likewise for `error`, which may be null, if there is memory for that.
  std::exception_ptr AnnotateIfPossible(
      const std::exception_ptr& error) const noexcept;

  // Returns `work()`, and annotates any Error that it throws.
  template <typename Work>
  auto Annotating(const Work& work) const {
    try {
      return work();
    } catch (const Error& error) {
      throw Annotate(error);
    }
  }
};

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_OP_INFO_H_
