#include "src/workers/job.h"

#include <utility>

#include "src/base/fail.h"
#include "src/data/op_info.h"
#include "src/workers/block_wire.h"

namespace pipeline::internal {
namespace {

// In a worker, stands for the exception of a row that had failed already.
class EarlierError : public Error {
 public:
  EarlierError() : Error(Code::kDataLoss, "The record had failed before.") {}
};

// In a worker, has an error about a record begin with a place all the same.
class UnknownOrigin final : public Origin {
 public:
  RecordPlace PlaceOf(const Address& /*address*/) const override {
    return {"", -1, -1};
  }
};
constinit const UnknownOrigin kUnknownOrigin;

enum class FaultKind : uint8_t { kEarlier, kError, kErrorAtRecord, kPacked };

void WriteRequestRows(const Block& block, MessageWriter& out) {
  WriteSchema(block.schema, out);
  out.Number(block.rows());
  for (const Address& address : block.addresses) {
    out.Number(address.file);
    out.Number(address.copy);
    out.Number(address.offset);
  }
  out.Number(block.faults.size());
  for (const Fault& fault : block.faults) out.Number(fault.row);
  WriteValues(block, out);
}

Block ReadRequestRows(MessageReader& in, const Buffer& message,
                      BufferPool& pool, SchemaPtr& known) {
  Block block(ReadSchema(in, known));
  if (!block.schema->empty()) known = block.schema;
  block.addresses.resize(in.Number());
  int64_t row = 0;
  for (Address& address : block.addresses) {
    address.origin = &kUnknownOrigin;
    address.file = in.Number<int32_t>();
    address.copy = in.Number<uint32_t>();
    address.offset = in.Number<int64_t>();
    address.record = row++;
  }
  block.faults.resize(in.Number());
  for (Fault& fault : block.faults) {
    fault.row = in.Number();
    fault.error = std::make_exception_ptr(EarlierError());
  }
  ReadValues(in, message, pool, block);
  return block;
}

void WriteFault(const Fault& fault, const JobRunner::PackError& pack_error,
                MessageWriter& out) {
  const auto kind = [&](FaultKind its) {
    out.Number(static_cast<uint64_t>(its));
  };
  out.Number(fault.row);
  out.Number(fault.damage ? 1 : 0);
  try {
    std::rethrow_exception(fault.error);
  } catch (const EarlierError&) {
    kind(FaultKind::kEarlier);
  } catch (const Error& error) {
    std::string_view text = error.marked_message();
    if (error.place() != nullptr)
      text.remove_prefix(RecordText(*error.place()).size() + 2);
    kind(error.place() ? FaultKind::kErrorAtRecord : FaultKind::kError);
    out.Number(static_cast<uint64_t>(error.code()));
    out.Text(text);
  } catch (...) {
    kind(FaultKind::kPacked);
    out.Text(pack_error(fault.error));
  }
}

}  // namespace

void WriteRequest(const JobRequest& request, MessageWriter& out) {
  out.Number(request.chain);
  out.Number(request.steps.size());
  for (const JobRequest::Step& step : request.steps) {
    out.Number(step.key);
    WriteSchema(step.fields, out);
  }
  out.Number(request.epoch);
  out.Number(request.skips_errors ? 1 : 0);
  out.Number(request.given);
  WriteRequestRows(request.rows, out);
  out.Number(request.sample ? 1 : 0);
  if (request.sample) WriteRequestRows(*request.sample, out);
}

JobRequest ReadRequest(const Buffer& message, BufferPool& pool,
                       const std::function<SchemaPtr&(size_t, int)>& known) {
  MessageReader in({message.data, message.capacity});
  JobRequest request = {.chain = in.Number()};
  request.steps.resize(in.Number());
  int index = 0;
  for (JobRequest::Step& step : request.steps) {
    SchemaPtr& before = known(request.chain, index++);
    step.key = in.Number();
    step.fields = ReadSchema(in, before);
    if (step.fields) before = step.fields;
  }
  request.epoch = in.Number<int64_t>();
  request.skips_errors = in.Number<bool>();
  request.given = in.Number();
  SchemaPtr& input = known(request.chain, -1);
  request.rows = ReadRequestRows(in, message, pool, input);
  if (in.Number<bool>())
    request.sample = ReadRequestRows(in, message, pool, input);
  return request;
}

void WriteReply(const JobReply& reply, const JobRunner::PackError& pack_error,
                MessageWriter& out) {
  for (const JobReply::Step& step : reply.steps) {
    WriteSchema(step.fields, out);
    out.Number(step.records);
    out.Number(step.bytes);
    out.Number(step.cpu_nanos);
  }
  out.Number(reply.nanos);
  out.Number(reply.failed_step);
  out.Number(reply.rows.columns.empty() ? 0 : 1);
  out.Number(reply.rows.rows());
  for (const Address& address : reply.rows.addresses) {
    out.Number(address.record);
    out.Number(address.copy);
  }
  out.Number(reply.rows.faults.size());
  for (const Fault& fault : reply.rows.faults)
    WriteFault(fault, pack_error, out);
  WriteValues(reply.rows, out);
}

JobReply ReadReply(const Buffer& message, const JobRequest& request,
                   BufferPool& pool,
                   const std::function<std::exception_ptr(
                       std::string_view, size_t, const Address&)>& unpack) {
  MessageReader in({message.data, message.capacity});
  JobReply reply;
  for (const JobRequest::Step& asked : request.steps) {
    reply.steps.push_back({ReadSchema(in, asked.fields), in.Number<int64_t>(),
                           in.Number<int64_t>(), in.Number<int64_t>()});
  }
  reply.nanos = in.Number<int64_t>();
  reply.failed_step = in.Number();
  Block& rows = reply.rows;
  if (in.Number<bool>()) rows = Block(reply.steps.back().fields);
  reply.sources.resize(in.Number());
  for (uint32_t& source : reply.sources) {
    source = in.Number<uint32_t>();
    rows.addresses.emplace_back(request.rows.addresses.at(source)).copy =
        in.Number<uint32_t>();
  }
  rows.faults.resize(in.Number());
  for (Fault& fault : rows.faults) {
    const size_t row = in.Number();
    const Address& address = rows.addresses.at(row);
    fault.damage = in.Number<bool>();
    const auto kind = in.Number<FaultKind>();
    if (kind == FaultKind::kEarlier) {
      fault = *request.rows.FaultAt(reply.sources[row]);
    } else if (kind == FaultKind::kPacked) {
      fault.error = unpack(in.Text(), reply.failed_step, address);
    } else {
      const auto code = in.Number<Code>();
      Error error(code, in.Text());
      if (kind == FaultKind::kErrorAtRecord && address.origin != nullptr)
        error = AtRecord(error, address.origin->PlaceOf(address));
      fault.error = std::make_exception_ptr(error);
    }
    fault.row = row;
  }
  ReadValues(in, message, pool, rows);
  return reply;
}

}  // namespace pipeline::internal
