#include "src/parquet/libparquet/batches.h"

#include <arrow/array.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <set>
#include <utility>

#include "pipeline/error.h"
#include "pipeline/printable.h"

namespace pipeline::internal {
namespace {

using ArrayPointer = std::shared_ptr<arrow::Array>;
using DataPointer = std::shared_ptr<arrow::ArrayData>;

ArrayPointer ArrayOfNumbers(std::vector<int64_t> numbers) {
  const int64_t size = std::ssize(numbers);
  return std::make_shared<arrow::Int64Array>(
      size, arrow::Buffer::FromVector(std::move(numbers)));
}

// For each value of the transposed tensors, its place among the stored ones.
// Axis i of a tensor is axis permutation[i] of the stored shape.
ArrayPointer TransposedOrder(int64_t tensors, const Shape& stored,
                             const Shape& permutation) {
  Shape strides(stored.size() + 1, 1);
  for (size_t axis = stored.size(); axis-- > 0;)
    strides[axis] = strides[axis + 1] * stored[axis];
  std::vector<int64_t> order = {0};
  const auto add_axis = [&](int64_t size, int64_t stride) {
    for (const int64_t start : std::exchange(order, {})) {
      for (int64_t i = 0; i < size; ++i) order.push_back(start + i * stride);
    }
  };
  add_axis(tensors, strides[0]);
  for (const int64_t axis : permutation)
    add_axis(stored.at(axis), strides.at(axis + 1));
  return ArrayOfNumbers(std::move(order));
}

DataPointer FixedShapeDataAsLists(
    const arrow::ArrayData& data,
    const arrow::extension::FixedShapeTensorType& type) {
  DataPointer lists = data.Copy();
  lists->type = type.storage_type();
  Shape shape = type.shape();
  int64_t size = 1;
  for (const int64_t length : shape) size *= length;
  if (shape.empty() || size == 0) return lists;
  DataPointer values = data.child_data[0];
  const Shape& permutation = type.permutation();
  if (!std::is_sorted(permutation.begin(), permutation.end())) {
    const ArrayPointer order =
        TransposedOrder(values->length / size, shape, permutation);
    values = ArrowValue(arrow::compute::CallFunction("take", {values, order}))
                 .array();
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = type.shape()[permutation[axis]];
  }
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    values = arrow::ArrayData::Make(
        arrow::fixed_size_list(values->type, shape[axis]),
        values->length / shape[axis], {nullptr}, {values}, 0);
  }
  lists->type = arrow::fixed_size_list(values->type, shape[0]);
  lists->child_data = {values};
  return lists;
}

// With nested lists for each fixed_shape_tensor. A cast does the rest.
DataPointer TensorDataAsLists(const DataPointer& data) {
  const arrow::DataType& type = *data->type;
  if (const auto* tensors =
          dynamic_cast<const arrow::extension::FixedShapeTensorType*>(&type)) {
    return FixedShapeDataAsLists(*data, *tensors);
  }
  if (type.id() != arrow::Type::LIST && type.id() != arrow::Type::LARGE_LIST &&
      type.id() != arrow::Type::STRUCT) {
    return data;
  }
  DataPointer changed = data->Copy();
  arrow::FieldVector fields = type.fields();
  for (size_t i = 0; i < fields.size(); ++i) {
    changed->child_data[i] = TensorDataAsLists(data->child_data[i]);
    fields[i] = fields[i]->WithType(changed->child_data[i]->type);
  }
  if (type.id() == arrow::Type::STRUCT) {
    changed->type = arrow::struct_(fields);
  } else {
    changed->type = type.id() == arrow::Type::LIST
                        ? arrow::list(fields[0])
                        : arrow::large_list(fields[0]);
  }
  return changed;
}

ArrayPointer CastColumn(const ArrayPointer& column, const arrow::Field& field) {
  if (column->null_count() == column->length())
    return ArrowValue(arrow::MakeArrayOfNull(field.type(), column->length()));
  auto cast = arrow::compute::Cast(
      *arrow::MakeArray(TensorDataAsLists(column->data())), field.type());
  if (!cast.status().IsInvalid()) return ArrowValue(std::move(cast));
  throw Error(
      Code::kInvalidArgument,
      Escaped("The column '" + field.name() + "' is " +
              column->type()->ToString() + " here, but must be " +
              field.type()->ToString() +
              " to go with the other files, and a value does not "
              "fit: " +
              cast.status().message() + ". Read the files separately."));
}

// The leaves that are these columns and members, or lie in them.
std::vector<int> LeavesOf(const parquet::SchemaDescriptor& schema,
                          const std::vector<std::string>& paths) {
  const std::set<std::string> wanted(paths.begin(), paths.end());
  std::vector<int> leaves;
  for (int leaf = 0; leaf < schema.num_columns(); ++leaf) {
    const auto parts = schema.Column(leaf)->path();
    std::string path;
    for (const std::string& part : parts->ToDotVector()) {
      if (wanted.contains(path += part)) {
        leaves.push_back(leaf);
        break;
      }
      path += '.';
    }
  }
  return leaves;
}

std::vector<std::pair<int64_t, int64_t>> RangesOfLeaves(
    const parquet::RowGroupMetaData& group, const std::vector<int>& leaves) {
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const int leaf : leaves) {
    const auto chunk = group.ColumnChunk(leaf);
    int64_t begin = chunk->data_page_offset();
    if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0)
      begin = std::min(begin, chunk->dictionary_page_offset());
    int64_t end = 0;
    if (!__builtin_add_overflow(begin, chunk->total_compressed_size(), &end))
      ranges.emplace_back(begin, end);
  }
  return ranges;
}

class RowGroupDecoder {
 public:
  RowGroupDecoder(const TableColumns& columns, const TableFile& file,
                  const LibparquetFooter& footer, int group)
      : table_(columns.schema),
        source_(std::make_shared<ParquetSource>(file)),
        what_("Row group " + std::to_string(group) + " cannot be read") {
    source_->Guarded(what_, [&] {
      std::set<std::string> unlike;
      for (const auto& stored : footer.schema().fields()) {
        const auto field = table_->GetFieldByName(stored->name());
        if (field && !field->type()->Equals(stored->type()))
          unlike.insert(field->name());
      }
      RowGroupReading reading =
          PlanReading(columns.node, footer.Stored(), unlike, columns.asked_for,
                      file.partition, footer, group);
      unlike_ = std::move(unlike);
      fills_ = std::move(reading.fills);
      Open(footer.metadata(), group, reading.paths);
    });
  }

  bool Next(ArrowSchema* schema, ArrowArray* out) {
    return source_->Guarded(what_, [&] {
      const auto batch = ArrowValue(batches_->Next());
      if (batch) CheckArrow(arrow::ExportRecordBatch(*Fit(batch), out, schema));
      return batch != nullptr;
    });
  }

 private:
  void Open(const std::shared_ptr<parquet::FileMetaData>& metadata, int group,
            const std::vector<std::string>& paths) {
    const std::vector<int> leaves = LeavesOf(*metadata->schema(), paths);
    const auto about = metadata->RowGroup(group);
    source_->Expect(RangesOfLeaves(*about, leaves), 8 << 20);
    // Column chunks are streamed, so a huge row group needs no huge buffer.
    parquet::ReaderProperties reading;
    reading.enable_buffered_stream();
    reading.set_buffer_size(256 << 10);
    reading.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties decoding(/*use_threads=*/false);
    decoding.set_pre_buffer(false);
    decoding.set_batch_size(RowsPerBatch(
        {about->num_rows(), about->total_byte_size()}, about->num_columns()));
    parquet::arrow::FileReaderBuilder builder;
    CheckArrow(builder.Open(source_, reading, metadata));
    reader_ = ArrowValue(builder.properties(decoding)->Build());
    batches_ = ArrowValue(reader_->GetRecordBatchReader({group}, leaves));
  }

  ArrayPointer Filled(const RowGroupReading::Fill& fill, int64_t rows) const {
    const arrow::Field& field = *table_->field(fill.column);
    if (fill.range) {
      std::vector<int64_t> numbers(rows);
      const auto [start, step] = *fill.range;
      for (int64_t i = 0; i < rows; ++i)
        numbers[i] = start + static_cast<uint64_t>(row_ + i) * step;
      return CastColumn(ArrayOfNumbers(std::move(numbers)), field);
    }
    if (!fill.text)
      return ArrowValue(arrow::MakeArrayOfNull(field.type(), rows));
    const arrow::Datum value = ArrowValue(
        arrow::compute::Cast(arrow::Datum(*fill.text), field.type()));
    return ArrowValue(arrow::MakeArrayFromScalar(*value.scalar(), rows));
  }

  std::shared_ptr<arrow::RecordBatch> Fit(
      const std::shared_ptr<arrow::RecordBatch>& batch) {
    if (unlike_.empty() && fills_.empty()) return batch;
    arrow::FieldVector fields = batch->schema()->fields();
    arrow::ArrayVector columns = batch->columns();
    for (size_t i = 0; i < fields.size(); ++i) {
      if (!unlike_.contains(fields[i]->name())) continue;
      fields[i] = table_->GetFieldByName(fields[i]->name());
      columns[i] = CastColumn(columns[i], *fields[i]);
    }
    for (const RowGroupReading::Fill& fill : fills_) {
      fields.push_back(table_->field(fill.column));
      columns.push_back(Filled(fill, batch->num_rows()));
    }
    row_ += batch->num_rows();
    return arrow::RecordBatch::Make(arrow::schema(std::move(fields)),
                                    batch->num_rows(), std::move(columns));
  }

  std::shared_ptr<arrow::Schema> table_;
  std::shared_ptr<ParquetSource> source_;
  std::string what_;
  std::set<std::string> unlike_;
  std::vector<RowGroupReading::Fill> fills_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  int64_t row_ = 0;
};

}  // namespace

ArrowBatches DecodeRowGroup(const TableColumns& columns, const TableFile& file,
                            const LibparquetFooter& footer, int group) {
  return [decoder =
              std::make_shared<RowGroupDecoder>(columns, file, footer, group)](
             ArrowSchema* schema, ArrowArray* batch) {
    return decoder->Next(schema, batch);
  };
}

}  // namespace pipeline::internal
