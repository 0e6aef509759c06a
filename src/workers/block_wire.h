// Fields and values in a message.

#ifndef PIPELINE_WORKERS_BLOCK_WIRE_H_
#define PIPELINE_WORKERS_BLOCK_WIRE_H_

#include "src/data/block.h"
#include "src/workers/message.h"

namespace pipeline::internal {

// It may be null.
void WriteSchema(const SchemaPtr& schema, MessageWriter& out);
// Gives `known` itself if that is equal, since ops compare schemas by address.
SchemaPtr ReadSchema(MessageReader& in, const SchemaPtr& known = nullptr);

// The values of the rows that have not failed. No work may be deferred on them.
void WriteValues(const Block& block, MessageWriter& out);
// Sets the columns of a block that has its schema, addresses and faults. They
// are views of `message`, which `in` reads.
void ReadValues(MessageReader& in, const Buffer& message, BufferPool& pool,
                Block& block);

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_BLOCK_WIRE_H_
