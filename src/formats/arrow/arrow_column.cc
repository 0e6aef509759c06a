#include "src/formats/arrow/arrow_column.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/data/column_builder.h"
#include "src/data/tensors.h"
#include "src/formats/arrow/arrow_values.h"

namespace pipeline::internal {
namespace {

Column MakeArrowJsonColumn(const Field& field, const ArrowRuns& runs,
                           BufferPool& pool) {
  const std::vector<size_t> route = RouteToField(runs.type, field);
  ColumnBuilder column(field, runs.rows, &pool);
  std::string text;
  for (const ArrowRun& run : runs.runs) {
    for (int64_t row = run.begin; row < run.end; ++row) {
      text.clear();
      AppendArrowJson({runs.type, *run.batch}, row, route, text);
      column.CopyBytes(run.place + (row - run.begin), text);
    }
  }
  return column.Finish();
}

// However deep its lists are, a row's elements lie one after another.
class ArrowTensorColumn {
 public:
  // `type` is that of a record batch.
  ArrowTensorColumn(const ArrowField& field, const ArrowType& type, size_t rows,
                    BufferPool& pool)
      : field_(&field.field),
        default_(field.default_value ? &*field.default_value : nullptr),
        filler_(field.nan ? &*field.nan : default_),
        type_(&type),
        route_(RouteToField(type, *field_)),
        element_bytes_(DTypeSize(field_->dtype)),
        column_(*field_, rows, &pool),
        shape_(field_->shape) {
    if (default_ != nullptr) column_.Keep(default_->owner());
  }

  // Which of a batch's columns it reads.
  size_t source() const { return route_[0]; }

  void Add(const ArrowRun& run, ArrowProblems& problems) {
    FindLeaf(run);
    FindElements();
    if (std::cmp_equal(run.end - run.begin, column_.rows()) && IsStrided()) {
      return column_.SetStrided(
          elements_,
          ElementCount(shape_) * static_cast<int64_t>(element_bytes_), shape_);
    }
    for (int64_t item = run.begin; item < run.end; ++item) {
      const size_t row = run.place + (item - run.begin);
      if (!SetRow(row, item)) problems.emplace(row, problem_);
    }
  }

  Column Finish(const Owner& batches) {
    column_.Keep(batches);
    return column_.Finish();
  }

 private:
  struct Level {
    ArrowValues values;
    bool nulls;
  };

  void FindLeaf(const ArrowRun& run) {
    levels_.clear();
    overflows_.clear();
    leaf_ = {*type_, *run.batch};
    first_ = run.begin;
    last_ = run.end;
    for (const size_t child : route_) {
      levels_.push_back({leaf_, leaf_.MayHaveNulls()});
      // An array with no items may have no offsets either.
      const bool empty = first_ == last_;
      first_ = empty ? 0 : leaf_.Begin(first_);
      last_ = empty ? 0 : leaf_.Begin(last_);
      leaf_ = leaf_.Child(child);
    }
    leaf_nulls_ = leaf_.MayHaveNulls();
  }

  char* Allocate(int64_t elements) {
    char* room = column_.Reserve(elements * element_bytes_);
    column_.Commit(elements * element_bytes_);
    return room;
  }

  // Numbers stay where they are, unless nulls among them must be replaced.
  void FindElements() {
    if (leaf_.type().kind == ArrowType::Kind::kNumber && first_ < last_ &&
        (!leaf_nulls_ || filler_ == nullptr)) {
      elements_ = leaf_.Address(first_);
      return;
    }
    // A column of single strings keeps no array of string_views.
    if (IsScalarString(*field_)) strings_.resize(last_ - first_);
    char* out = IsScalarString(*field_)
                    ? reinterpret_cast<char*>(strings_.data())
                    : Allocate(last_ - first_);
    elements_ = out;
    const bool integers = field_->dtype == DType::kInt64;
    for (int64_t i = first_; i < last_; ++i, out += element_bytes_) {
      if (!leaf_nulls_ || !leaf_.IsNull(i)) {
        leaf_.Load(i, out);
        if (integers && leaf_.Overflows(i)) overflows_.push_back(i);
      } else if (filler_ != nullptr) {
        std::memcpy(out, filler_->data(), element_bytes_);
      }
    }
  }

  // Whether every row is valid, and has the same shape.
  bool IsStrided() const {
    return (!leaf_nulls_ || filler_ != nullptr) && overflows_.empty() &&
           VariableAxes(*field_) == 0 &&
           std::all_of(levels_.begin(), levels_.end(), [](const Level& level) {
             return !level.nulls &&
                    level.values.type().bounds == ArrowType::Bounds::kFixed;
           });
  }

  // Sets it to the batch's row `item`. False if there is a problem.
  bool SetRow(size_t row, int64_t item) {
    int64_t begin = item;
    int64_t end = begin + 1;
    size_t axis = 0;
    for (const auto& [values, nulls] : levels_) {
      const bool fixed = values.type().bounds == ArrowType::Bounds::kFixed;
      if (nulls && HasNull(values, begin, end)) {
        if (default_ != nullptr && axis == 0) return SetNullRow(row);
        if (default_ == nullptr || fixed) return NoteNull();
      }
      if (values.type().kind == ArrowType::Kind::kList &&
          !MeasureAxis(values, begin, end, axis++)) {
        return false;
      }
      const bool empty = begin == end;
      begin = empty ? first_ : values.Begin(begin);
      end = empty ? first_ : values.Begin(end);
    }
    if (leaf_nulls_ && filler_ == nullptr && HasNull(leaf_, begin, end)) {
      return NoteNull();
    }
    const auto overflow =
        std::lower_bound(overflows_.begin(), overflows_.end(), begin);
    if (overflow != overflows_.end() && *overflow < end) {
      problem_ = fmt::format(
          "The column {} has a decimal that int64 cannot hold. Leave it out of "
          "{}, or store it as text or as floats.",
          Quote(field_->name), Option("`columns`"));
      return false;
    }
    column_.SetView(row, elements_ + (begin - first_) * element_bytes_, shape_);
    return true;
  }

  static bool HasNull(const ArrowValues& values, int64_t begin, int64_t end) {
    while (begin < end && !values.IsNull(begin)) ++begin;
    return begin < end;
  }

  bool MeasureAxis(const ArrowValues& lists, int64_t begin, int64_t end,
                   size_t axis) {
    const int64_t wanted = field_->shape[axis];
    shape_[axis] = std::max<int64_t>(wanted, 0);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t size = lists.Begin(i + 1) - lists.Begin(i);
      if (i == begin && wanted < 0) shape_[axis] = size;
      if (size == shape_[axis]) continue;
      problem_ =
          wanted < 0
              ? fmt::format(
                    "The column {} has lists of {} and of {} items side by "
                    "side, and so is no tensor.",
                    Quote(field_->name), shape_[axis], size)
              : fmt::format(
                    "The column {} has a list of {} items, where its shape "
                    "{} needs {}.",
                    Quote(field_->name), size, ShapeString(field_->shape),
                    wanted);
      return false;
    }
    return true;
  }

  // For a row that is null as a whole: empty, or else full of the default.
  bool SetNullRow(size_t row) {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      shape_[axis] = std::max<int64_t>(field_->shape[axis], 0);
    }
    if (null_row_ == nullptr) {
      const int64_t count = ElementCount(shape_);
      null_row_ = Allocate(count);
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(null_row_ + i * element_bytes_, default_->data(),
                    element_bytes_);
      }
    }
    column_.SetView(row, null_row_, shape_);
    return true;
  }

  bool NoteNull() {
    problem_ = fmt::format(
        "The column {} has a null{}, or drop such rows with {}.",
        Quote(field_->name),
        default_ == nullptr
            ? fmt::format(". Give a value to stand in for it in {}",
                          Option("`defaults`"))
            : " in a list, where a struct or a list of fixed size belongs. "
              "Read the column as json",
        Option("skip_errors"));
    return false;
  }

  const Field* field_;
  const Tensor* default_;
  const Tensor* filler_;  // For a null element.
  const ArrowType* type_;
  std::vector<size_t> route_;
  size_t element_bytes_;

  // These describe the current run.
  std::vector<Level> levels_;  // From the batch down, without the leaf.
  ArrowValues leaf_;
  bool leaf_nulls_ = false;
  int64_t first_ = 0;  // The part of the leaf that the rows use.
  int64_t last_ = 0;
  const char* elements_ = nullptr;  // From `first_` on, as a tensor has them.
  std::vector<int64_t> overflows_;  // In the leaf, in order.
  std::vector<std::string_view> strings_;

  char* null_row_ = nullptr;
  ColumnBuilder column_;
  Shape shape_;  // Of the current row.
  std::string problem_;
};

}  // namespace

Column MakeArrowColumn(const ArrowField& field, const ArrowRows& rows,
                       BufferPool& pool, ArrowProblems& problems) {
  const ArrowType& type = rows.batch.type();
  const ArrowRun run = {&rows.batch.array(), rows.begin, rows.end, 0};
  const size_t count = rows.end - rows.begin;
  if (field.field.dtype == DType::kJson)
    return MakeArrowJsonColumn(field.field, {type, {&run, 1}, count, {}}, pool);
  ArrowTensorColumn column(field, type, count, pool);
  column.Add(run, problems);
  return column.Finish(rows.owners[column.source()]);
}

Column GatherArrowColumn(const ArrowField& field, const ArrowRuns& runs,
                         BufferPool& pool, ArrowProblems& problems) {
  if (field.field.dtype == DType::kJson)
    return MakeArrowJsonColumn(field.field, runs, pool);
  ArrowTensorColumn column(field, runs.type, runs.rows, pool);
  for (const ArrowRun& run : runs.runs) column.Add(run, problems);
  return column.Finish(runs.owner);
}

}  // namespace pipeline::internal
