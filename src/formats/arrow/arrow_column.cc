#include "src/formats/arrow/arrow_column.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "src/base/fail.h"
#include "src/data/column_builder.h"
#include "src/data/tensors.h"
#include "src/formats/arrow/arrow_values.h"

namespace pipeline::internal {
namespace {

Column MakeArrowJsonColumn(const Field& field, const ArrowRows& rows,
                           BufferPool& pool) {
  const std::vector<size_t> route = RouteToField(rows.batch.type(), field);
  ColumnBuilder column(field, rows.end - rows.begin, &pool);
  std::string text;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    text.clear();
    AppendArrowJson(rows.batch, row, route, text);
    column.CopyBytes(row - rows.begin, text);
  }
  return column.Finish();
}

// However deep its lists are, a row's elements lie one after another.
class ArrowTensorColumn {
 public:
  ArrowTensorColumn(const ArrowField& field, const ArrowRows& rows,
                    BufferPool& pool)
      : field_(&field.field),
        default_(field.default_value ? &*field.default_value : nullptr),
        filler_(field.nan ? &*field.nan : default_),
        rows_(&rows),
        element_bytes_(DTypeSize(field_->dtype)),
        leaf_(rows.batch),
        first_(rows.begin),
        last_(rows.end),
        column_(*field_, rows.end - rows.begin, &pool),
        shape_(field_->shape) {
    const std::vector<size_t> route = RouteToField(rows.batch.type(), *field_);
    column_.Keep(rows.owners[route[0]]);
    for (const size_t child : route) {
      levels_.push_back({leaf_, leaf_.MayHaveNulls()});
      // An array with no items may have no offsets either.
      const bool empty = first_ == last_;
      first_ = empty ? 0 : leaf_.Begin(first_);
      last_ = empty ? 0 : leaf_.Begin(last_);
      leaf_ = leaf_.Child(child);
    }
    leaf_nulls_ = leaf_.MayHaveNulls();
    if (default_ != nullptr) column_.Keep(default_->owner());
  }

  Column Make(ArrowProblems& problems) {
    FindElements();
    if (IsStrided()) {
      column_.SetStrided(
          elements_,
          ElementCount(shape_) * static_cast<int64_t>(element_bytes_), shape_);
    } else {
      for (size_t row = 0; row < column_.rows(); ++row) {
        if (!SetRow(row)) problems.emplace(row, problem_);
      }
    }
    return column_.Finish();
  }

 private:
  struct Level {
    ArrowValues values;
    bool nulls;
  };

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

  // False if there is a problem.
  bool SetRow(size_t row) {
    int64_t begin = rows_->begin + static_cast<int64_t>(row);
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
  const ArrowRows* rows_;
  size_t element_bytes_;

  std::vector<Level> levels_;  // From the batch down, without the leaf.
  ArrowValues leaf_;
  bool leaf_nulls_ = false;
  int64_t first_;  // The part of the leaf that the rows use.
  int64_t last_;
  const char* elements_ = nullptr;  // From `first_` on, as a tensor has them.
  std::vector<int64_t> overflows_;  // In the leaf, in order.
  char* null_row_ = nullptr;
  std::vector<std::string_view> strings_;

  ColumnBuilder column_;
  Shape shape_;  // Of the current row.
  std::string problem_;
};

}  // namespace

Column MakeArrowColumn(const ArrowField& field, const ArrowRows& rows,
                       BufferPool& pool, ArrowProblems& problems) {
  if (field.field.dtype == DType::kJson)
    return MakeArrowJsonColumn(field.field, rows, pool);
  return ArrowTensorColumn(field, rows, pool).Make(problems);
}

}  // namespace pipeline::internal
