#include "python/bindings/records.h"

#include <algorithm>
#include <utility>

#include "pipeline/dataset.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

std::optional<std::string_view> Utf8(PyObject* object) {
  if (!PyUnicode_CheckExact(object)) return std::nullopt;
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(object, &size);
  if (bytes != nullptr) return std::string_view(bytes, size);
  PyErr_Clear();
  return std::nullopt;
}

// An int64 tensor of one int or a list of ints, or nothing for other items.
std::optional<Tensor> Integers(PyObject* value) {
  const bool listed = PyList_CheckExact(value);
  Tensor tensor(DType::kInt64, listed ? Shape{PyList_Size(value)} : Shape{});
  Py_ssize_t index = 0;
  for (int64_t& number : tensor.flat<int64_t>()) {
    PyObject* item = listed ? NB_LIST_GET_ITEM(value, index++) : value;
    if (!PyLong_CheckExact(item)) return std::nullopt;
    int overflow = 0;
    number = PyLong_AsLongLongAndOverflow(item, &overflow);
    if (overflow != 0) return std::nullopt;
  }
  return tensor;
}

std::optional<Tensor> PlainTensor(PyObject* value, bool copy) {
  if (PyLong_CheckExact(value) || PyList_CheckExact(value)) {
    return Integers(value);
  }
  if (PyFloat_CheckExact(value)) return Tensor::Of(PyFloat_AsDouble(value));
  if (PyBool_Check(value)) return Tensor::Of(value == Py_True);
  if (PyBytes_CheckExact(value)) {
    return Tensor::Of(View(nb::borrow<nb::bytes>(value)));
  }
  if (const std::optional<std::string_view> text = Utf8(value)) {
    return Tensor::OfStrings({&*text, 1}, {}, DType::kText);
  }
  if (std::optional<Tensor> tensor = FromPlainArray(value, copy)) return tensor;
  return FromArrayLike(value, copy);
}

// The field of that name, or null. It is `likely` at that index, which spares a
// search for each of thousands of fields.
const Field* FieldNamed(std::span<const Field> fields, std::string_view name,
                        size_t likely = 0) {
  if (likely < fields.size() && fields[likely].name == name)
    return &fields[likely];
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found != fields.end() ? &*found : nullptr;
}

// The rank of the json field of that name, or -1.
int JsonRank(std::span<const Field> fields, std::string_view name,
             size_t likely) {
  const Field* field = FieldNamed(fields, name, likely);
  return field != nullptr && field->dtype == DType::kJson
             ? static_cast<int>(field->shape.size())
             : -1;
}

nb::object ToFramework(const Tensor& tensor, bool numpy) {
  if (numpy || IsString(tensor.dtype()) || tensor.device().is_cuda()) {
    return ToFieldValue(tensor);
  }
  return nb::cast(tensor, nb::rv_policy::copy);
}

// Views of consecutive parts of `values`. Null if the shapes do not add up.
nb::object ToRows(const Tensor& values, const Tensor& shapes, bool numpy) {
  if (shapes.dtype() != DType::kInt64 || shapes.rank() != 2) return {};
  const int64_t* sizes = shapes.flat<int64_t>().data();
  int64_t first = 0;
  nb::list rows;
  for (int64_t i = 0; i < shapes.dim(0); ++i, sizes += shapes.dim(1)) {
    const Tensor like(values.dtype(), Shape(sizes, sizes + shapes.dim(1)),
                      nullptr, nullptr);
    if (like.size() > values.size() - first) return {};
    rows.append(ToFramework(values.View(first, like.shape()), numpy));
    first += like.size();
  }
  return first == values.size() ? nb::object(std::move(rows)) : nb::object();
}

// In `fields`, which holds the element's, makes each ragged one a list of its
// rows and removes its shapes.
void ListRaggedRows(const Element& element, nb::dict& fields, bool numpy) {
  const std::vector<Field>& all = element.fields();
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string& name = all[i].name;
    if (!name.ends_with(kShapesSuffix)) continue;
    const std::string owner =
        name.substr(0, name.size() - kShapesSuffix.size());
    if (!fields.contains(nb::cast(owner))) continue;
    const nb::object rows = ToRows(element[owner], element.tensors()[i], numpy);
    if (!rows.is_valid()) continue;
    fields[nb::cast(owner)] = rows;
    nb::del(fields[nb::cast(name)]);
  }
}

}  // namespace

nb::object Keys::Get(const std::vector<Field>& fields, size_t index) {
  if (index >= keys_.size()) keys_.resize(index + 1);
  Key& key = keys_[index];
  // By name, since other fields may come to lie at the same address.
  if (!key.object || key.name != fields[index].name) {
    PyObject* text = Own(NewStr(fields[index].name)).release().ptr();
    PyUnicode_InternInPlace(&text);
    key = {fields[index].name, KeepAlive(nb::steal(text))};
  }
  return nb::borrow(key.object.get());
}

nb::dict ToDict(const Element& element, Keys& keys, bool numpy) {
  nb::dict dict;
  for (size_t i = 0; i < element.tensors().size(); ++i) {
    dict[keys.Get(element.fields(), i)] =
        ToFramework(element.tensors()[i], numpy);
  }
  ListRaggedRows(element, dict, numpy);
  return dict;
}

std::optional<Tensor> ResultReader::ReadPlain(std::string_view name,
                                              size_t index, nb::handle value,
                                              std::span<const Field> input,
                                              bool copy) const {
  if (JsonRank(input, name, index) >= 0) return std::nullopt;
  std::optional<Tensor> tensor = PlainTensor(value.ptr(), copy);
  const Field* declared = FieldNamed(declared_, name, index);
  if (tensor && declared != nullptr && declared->dtype != tensor->dtype())
    return std::nullopt;
  return tensor;
}

std::optional<Element> ResultReader::ReadLikeLast(nb::handle result,
                                                  std::span<const Field> input,
                                                  bool copy) {
  const bool is_dict = PyDict_CheckExact(result.ptr());
  if (!is_dict && !(last_was_flat_tuple_ && PyTuple_CheckExact(result.ptr())))
    return std::nullopt;
  if (nb::len(result) != fields_->size() || fields_->empty())
    return std::nullopt;
  // Converting a value may let another thread change them.
  const auto fields = fields_;
  Tuple tensors;
  tensors.reserve(fields->size());
  Py_ssize_t position = 0;
  for (const Field& field : *fields) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    if (!is_dict) {
      value = NB_TUPLE_GET_ITEM(result.ptr(), position++);
    } else if (PyDict_Next(result.ptr(), &position, &key, &value) == 0 ||
               Utf8(key) != field.name) {
      return std::nullopt;
    }
    std::optional<Tensor> tensor =
        ReadPlain(field.name, tensors.size(), nb::borrow(value), input, copy);
    if (!tensor || tensor->dtype() != field.dtype ||
        tensor->shape().size() != field.shape.size()) {
      return std::nullopt;
    }
    tensors.push_back(*std::move(tensor));
  }
  return Element(fields, std::move(tensors));
}

Element ResultReader::Read(nb::handle result, nb::handle callback,
                           std::span<const Field> input, Arrays arrays) {
  const bool copy = arrays == Arrays::kCopy;
  if (auto element = ReadLikeLast(result, input, copy))
    return *std::move(element);
  bool is_flat_tuple = PyTuple_CheckExact(result.ptr());
  auto fields = std::make_shared<std::vector<Field>>();
  Tuple tensors;
  const auto add = [&](std::string name, Tensor tensor) {
    fields->push_back(
        {std::move(name), tensor.dtype(), Shape(tensor.rank(), -1)});
    tensors.push_back(std::move(tensor));
  };
  for (const nb::handle item :
       Call(callback.attr("items"), nb::make_tuple(result))) {
    auto name = nb::cast<std::string>(item[0]);
    const nb::object value = item[1];
    is_flat_tuple = is_flat_tuple && tensors.size() < nb::len(result) &&
                    value.is(result[tensors.size()]);
    const std::string shapes = name + std::string(kShapesSuffix);
    if (PyList_CheckExact(value.ptr()) &&
        FieldNamed(input, shapes) != nullptr &&
        (declared_.empty() || FieldNamed(declared_, shapes) != nullptr)) {
      const nb::object rows =
          Call(callback.attr("pack_ragged"), nb::make_tuple(item[0], value));
      add(name, ToTensor(rows[0]));
      add(shapes, ToTensor(rows[1]));
      continue;
    }
    std::optional<Tensor> tensor =
        ReadPlain(name, tensors.size(), value, input, copy);
    if (!tensor) {
      const nb::object packed =
          Call(callback.attr("pack"),
               nb::make_tuple(item[0], value,
                              JsonRank(input, name, tensors.size())));
      tensor = copy ? ToTensor(packed) : ShareTensor(packed);
    }
    add(std::move(name), *std::move(tensor));
  }
  last_was_flat_tuple_ = is_flat_tuple && tensors.size() == nb::len(result);
  if (*fields != *fields_) fields_ = std::move(fields);
  return {fields_, std::move(tensors)};
}

}  // namespace pipeline::python
