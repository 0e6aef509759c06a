#include "src/formats/arrow/arrow_fields.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

// A place in a schema, and the way there.
struct ArrowPlace {
  const ArrowType* type;
  std::vector<size_t> route{};
  Shape shape{};  // A size for each list on the way.

  void Enter(size_t child) {
    if (type->kind == ArrowType::Kind::kList) {
      const bool fixed = type->bounds == ArrowType::Bounds::kFixed;
      shape.push_back(fixed ? type->width : -1);
    }
    route.push_back(child);
    type = &type->children[child];
  }
  ArrowPlace BelowLists() const {
    ArrowPlace place = *this;
    while (place.type->kind == ArrowType::Kind::kList) place.Enter(0);
    return place;
  }
  // kJson if it is no tensor's element.
  DType dtype() const { return type->decoded().dtype; }
};

// Names may hold dots themselves, so a whole name goes before a member's.
std::optional<ArrowPlace> FindArrowPlace(const ArrowPlace& from,
                                         std::string_view path) {
  const ArrowPlace parent = from.BelowLists();
  if (parent.type->kind != ArrowType::Kind::kStruct) return std::nullopt;
  const auto member = [&](std::string_view name) -> std::optional<ArrowPlace> {
    const auto found = parent.type->members.find(name);
    if (found == parent.type->members.end()) return std::nullopt;
    ArrowPlace child = parent;
    child.Enter(found->second);
    return child;
  };
  std::optional<ArrowPlace> found = member(path);
  for (size_t dot = path.find('.'); !found && dot != std::string_view::npos;
       dot = path.find('.', dot + 1)) {
    if (const auto child = member(path.substr(0, dot)))
      found = FindArrowPlace(*child, path.substr(dot + 1));
  }
  return found;
}

void ListArrowPaths(const ArrowType& type, const std::string& prefix,
                    std::vector<std::string>& paths) {
  const ArrowType& parent = *ArrowPlace{&type}.BelowLists().type;
  if (parent.kind != ArrowType::Kind::kStruct) return;
  for (const ArrowType& child : parent.children) {
    paths.push_back(prefix + child.name);
    ListArrowPaths(child, prefix + child.name + ".", paths);
  }
}

// Whether `test` is true of the type or of any in it.
template <typename Test>
bool AnyArrowType(const ArrowType& type, const Test& test) {
  return test(type) || std::any_of(type.children.begin(), type.children.end(),
                                   [&](const ArrowType& in) {
                                     return AnyArrowType(in, test);
                                   });
}

bool HoldsBinary(const ArrowType& type) {
  return AnyArrowType(
      type, [](const ArrowType& in) { return in.dtype == DType::kString; });
}

ArrowPlace ArrowPlaceOf(const ArrowType& root, const std::string& path) {
  const std::optional<ArrowPlace> place = FindArrowPlace({&root}, path);
  if (!place) {
    std::vector<std::string> paths;
    ListArrowPaths(root, "", paths);
    FailArgument("There is no column {}. There are: {}.", Quote(path),
                 Join(paths, Quote));
  }
  AnyArrowType(*place->type, [&](const ArrowType& type) {
    if (type.kind != ArrowType::Kind::kUnknown) return false;
    FailArgument(
        "The column {} has a type that cannot be read, whose Arrow format is "
        "{}. Name the others in {}.",
        Quote(path), Quote(type.format), Option("`columns`"));
  });
  return *place;
}

bool AgreesWithLists(const Shape& shape, const Shape& lists) {
  return std::equal(shape.begin(), shape.end(), lists.begin(), lists.end(),
                    [](int64_t size, int64_t list) {
                      return size >= -1 &&
                             (list == -1 || size == -1 || size == list);
                    });
}

bool IsArrowFloat(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64;
}

class ArrowFieldChooser {
 public:
  ArrowFieldChooser(const ArrowType& root, bool from_pandas,
                    const ReadArrowOptions& options)
      : root_(&root), from_pandas_(from_pandas), options_(&options) {}

  void Add(const std::string& name, bool asked_for) {
    const ArrowPlace place = ArrowPlaceOf(*root_, name);
    const ArrowPlace leaf = place.BelowLists();
    const bool binary = HoldsBinary(*place.type);
    // JSON cannot hold bytes, so each member becomes a field.
    if (binary && leaf.type->kind == ArrowType::Kind::kStruct) {
      for (const ArrowType& member : leaf.type->children) {
        Add(name + "." + member.name, false);
      }
      return;
    }
    Field field = {name, leaf.dtype(), leaf.shape};
    const auto shape = options_->shapes.find(name);
    const auto value = options_->defaults.find(name);
    const bool has_default = value != options_->defaults.end();
    if (shape != options_->shapes.end()) {
      CheckShape(field, shape->second);
      field.shape = shape->second;
    } else if (!binary) {
      const bool ragged =
          std::count(leaf.shape.begin(), leaf.shape.end(), -1) > 1;
      // The text beside an image's bytes is its path, which is mostly null.
      const bool beside =
          !asked_for && !has_default && field.dtype == DType::kText;
      if (ragged || beside || field.dtype == DType::kJson)
        field = {name, DType::kJson};
    }
    fields_.push_back({field});
    if (has_default) {
      fields_.back().default_value = DefaultOf(field, value->second);
    } else if (IsArrowFloat(field.dtype) &&
               (field.shape.empty() || from_pandas_)) {
      fields_.back().nan =
          ScalarToTensor(std::numeric_limits<double>::quiet_NaN(), field.dtype);
    }
  }

  std::vector<ArrowField> Finish() {
    if (fields_.empty()) FailArgument("There are no columns.");
    CheckNames(options_->defaults, "`defaults`");
    CheckNames(options_->shapes, "`shapes`");
    return std::move(fields_);
  }

 private:
  static void CheckShape(const Field& field, const Shape& shape) {
    if (field.dtype == DType::kJson) {
      FailArgument(
          "The column {} holds neither numbers nor strings, so it can have no "
          "shape. A struct's member can, under a name such as 'a.b'.",
          Quote(field.name));
    }
    if (!AgreesWithLists(shape, field.shape)) {
      FailArgument("The shape {} does not fit the lists of the column {}, {}.",
                   ShapeString(shape), Quote(field.name),
                   ShapeString(field.shape));
    }
  }

  static Tensor DefaultOf(const Field& field, const Scalar& value) {
    if (field.dtype == DType::kJson) {
      FailArgument(
          "The field {} is json, which keeps its nulls and takes no default.",
          Quote(field.name));
    }
    try {
      return ScalarToTensor(value, field.dtype);
    } catch (const Error& error) {
      FailArgument("The default of {}: {}", Quote(field.name), error.message());
    }
  }

  template <typename Map>
  void CheckNames(const Map& by_field, std::string_view option) const {
    std::set<std::string_view> names;
    for (const ArrowField& f : fields_) names.insert(f.field.name);
    for (const auto& entry : by_field) {
      if (!names.contains(entry.first)) {
        FailArgument("{} names {}, which is not among the fields: {}.",
                     Option(option), Quote(entry.first),
                     Join(fields_, [](const ArrowField& f) {
                       return Quote(f.field.name);
                     }));
      }
    }
  }

  const ArrowType* root_;
  bool from_pandas_;
  const ReadArrowOptions* options_;
  std::vector<ArrowField> fields_;
};

void CheckRecordBatch(const ArrowType& root) {
  if (root.kind != ArrowType::Kind::kStruct) {
    FailArgument(
        "The schema has the format {}, and not a record batch's, '+s'.",
        Quote(root.format));
  }
}

}  // namespace

std::vector<ArrowField> ChooseArrowFields(const ArrowSchema& schema,
                                          const ReadArrowOptions& options) {
  const ArrowType root(schema);
  CheckRecordBatch(root);
  ArrowFieldChooser chooser(root, HasArrowMetadata(schema, "pandas"), options);
  for (const std::string& name : options.columns) chooser.Add(name, true);
  if (options.columns.empty()) {
    for (const ArrowType& column : root.children)
      chooser.Add(column.name, true);
  }
  return chooser.Finish();
}

uint64_t HashArrowFields(const std::vector<ArrowField>& fields) {
  uint64_t hash = 0;
  for (const ArrowField& each : fields) {
    const Field& field = each.field;
    const std::optional<Tensor>& value = each.default_value;
    hash = HashBytes(FieldString(field), hash);
    if (!value) continue;
    hash = HashBytes(
        IsString(field.dtype)
            ? value->scalar<std::string_view>()
            : std::string_view(static_cast<const char*>(value->data()),
                               value->byte_size()),
        hash);
  }
  return hash;
}

std::vector<size_t> RouteToField(const ArrowType& root, const Field& field) {
  CheckRecordBatch(root);
  const ArrowPlace place = ArrowPlaceOf(root, field.name);
  if (field.dtype == DType::kJson && !HoldsBinary(*place.type))
    return place.route;
  const ArrowPlace leaf = place.BelowLists();
  if (field.dtype == DType::kJson || leaf.dtype() != field.dtype ||
      !AgreesWithLists(field.shape, leaf.shape)) {
    FailArgument("The column {} is {}{} here, but {}{} in the schema.",
                 Quote(field.name), DTypeName(leaf.dtype()),
                 ShapeString(leaf.shape), DTypeName(field.dtype),
                 ShapeString(field.shape));
  }
  return leaf.route;
}

}  // namespace pipeline::internal
