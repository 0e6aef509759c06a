// A queue's elements, and the order in which they leave. Not thread-safe.

#ifndef PIPELINE_QUEUES_STORE_H_
#define PIPELINE_QUEUES_STORE_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "src/collate/runs.h"

namespace pipeline::internal {

class Store {
 public:
  virtual ~Store() = default;

  virtual void Push(Run&& run) = 0;
  // The next 1 to `max_count` elements. The store must not be empty.
  virtual Run Pop(size_t max_count) = 0;
  // Appends the next `count` elements, which must be there.
  virtual void PopMany(size_t count, Runs& taken);
  // Undoes the latest Pop().
  virtual void Unpop(Run&& run) = 0;
  // These count and remove the elements of the enqueue that has `ticket`.
  virtual size_t Count(uint64_t ticket) const = 0;
  virtual void Erase(uint64_t ticket) = 0;
  // Whether elements stop counting towards the capacity once a dequeue waits
  // for them. They cannot if later ones may yet overtake them.
  virtual bool AllowsClaims() const { return true; }
};

struct QueueSpec;
// `schema` is null for a queue without shapes.
std::unique_ptr<Store> MakeStore(const QueueSpec& spec,
                                 const SchemaPtr& schema);

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_STORE_H_
