#include "src/parquet/columns.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

// Lists of the field's innermost values. A size of -1 may vary.
ArrowNode NestedLists(const ArrowNode& field, size_t depth,
                      const std::vector<int64_t>& shape) {
  const ArrowNode* values = &field;
  for (size_t i = 0; i < depth; ++i) values = &values->children.at(0);
  ArrowNode lists = *values;
  lists.flags |= ArrowNode{}.flags;
  for (size_t axis = shape.size(); axis-- > 0;) {
    lists.name = "item";
    const int64_t size = shape[axis];
    lists = {size < 0 ? "+l" : fmt::format("+w:{}", size), "", {lists}};
  }
  lists.name = field.name;
  return lists;
}

ArrowNode FixedShapeAsLists(const ArrowNode& field,
                            const nlohmann::json& described) {
  const std::vector<int64_t> stored = described.at("shape");
  if (stored.empty() || std::ranges::count(stored, 0) > 0)
    return {field.format, field.name, field.children};
  // The shape is that in storage, and axis i of a tensor is axis permutation[i]
  // of that.
  std::vector<int64_t> shape;
  for (const size_t axis : described.value("permutation", nlohmann::json()))
    shape.push_back(stored.at(axis));
  return NestedLists(field, 1, shape.empty() ? stored : shape);
}

// The `datasets` library's Array2D and the like.
ArrowNode DatasetsArrayAsLists(const ArrowNode& field,
                               const nlohmann::json& described) {
  std::vector<int64_t> shape;
  for (const nlohmann::json& size : described.at(0))
    shape.push_back(size.is_null() ? -1 : size.get<int64_t>());
  return NestedLists(field, shape.size(), shape);
}

std::optional<ArrowNode> ExtensionAsLists(const ArrowNode& field) {
  const std::string* name = field.Metadata("ARROW:extension:name");
  const std::string* text = field.Metadata("ARROW:extension:metadata");
  if (name == nullptr || text == nullptr) return std::nullopt;
  try {
    if (*name == "arrow.fixed_shape_tensor")
      return FixedShapeAsLists(field, nlohmann::json::parse(*text));
    if (name->starts_with("datasets.features.features.Array"))
      return DatasetsArrayAsLists(field, nlohmann::json::parse(*text));
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    Fail(Code::kDataLoss, "The tensors of {} have no valid shape: {}.",
         Quote(field.name), Quote(*text));
  }
}

}  // namespace

void NamedFields::Set(const ArrowNode& field) {
  const auto [place, is_new] = places_.try_emplace(field.name, fields_.size());
  if (is_new) fields_.emplace_back();
  fields_[place->second] = field;
}

const ArrowNode* NamedFields::Find(std::string_view name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &fields_[place->second];
}

std::vector<std::string> NamedFields::RouteTo(std::string_view path) const {
  if (Find(path) != nullptr) return {std::string(path)};
  for (size_t dot = path.find('.'); dot != std::string_view::npos;
       dot = path.find('.', dot + 1)) {
    const ArrowNode* field = Find(path.substr(0, dot));
    if (field == nullptr) continue;
    std::vector<std::string> route;
    // A decoder can read an extension type only whole.
    if (field->format == "+s" &&
        field->Metadata("ARROW:extension:name") == nullptr)
      route = NamedFields(field->children).RouteTo(path.substr(dot + 1));
    route.insert(route.begin(), field->name);
    return route;
  }
  return {};
}

std::optional<ArrowNode> WithTensorsAsLists(const ArrowNode& field) {
  std::optional<ArrowNode> changed = ExtensionAsLists(field);
  if (changed ||
      (field.format != "+l" && field.format != "+L" && field.format != "+s")) {
    return changed;
  }
  for (size_t i = 0; i < field.children.size(); ++i) {
    std::optional<ArrowNode> child = WithTensorsAsLists(field.children[i]);
    if (!child) continue;
    if (!changed) changed = ArrowNode{field.format, field.name, field.children};
    changed->children[i] = std::move(*child);
  }
  if (changed) {
    for (ArrowNode& child : changed->children) child.flags |= ArrowNode{}.flags;
  }
  return changed;
}

std::map<std::string, std::pair<int64_t, int64_t>> RangeIndexes(
    const ParquetFooter& footer) {
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;
  std::optional<std::string> text = footer.Pandas();
  if (!text) return ranges;
  // Python writes these as the labels of columns, though JSON has none of them.
  for (const std::string_view label :
       {"\": NaN", "\": Infinity", "\": -Infinity"}) {
    for (size_t at = 0; (at = text->find(label, at)) != std::string::npos;)
      text->replace(at, label.size(), "\": null");
  }
  try {
    const nlohmann::json pandas = nlohmann::json::parse(*text);
    for (const nlohmann::json& index : pandas.at("index_columns")) {
      if (!index.is_object() || !index.at("name").is_string()) continue;
      const int64_t start = index.at("start");
      const int64_t stop = index.at("stop");
      const int64_t step = index.at("step");
      if (step == 0) return {};
      const __int128_t last = __int128_t{stop} - (step > 0 ? 1 : -1);
      const bool empty = step > 0 ? stop <= start : stop >= start;
      // A program that filters a table passes its metadata on unchanged.
      if ((empty ? 0 : (last - start) / step + 1) == footer.Rows())
        ranges[index.at("name").get<std::string>()] = {start, step};
    }
  } catch (const nlohmann::json::exception&) {
    return {};
  }
  return ranges;
}

}  // namespace pipeline::internal
