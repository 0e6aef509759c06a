#include "pipeline/element.h"

#include <algorithm>

#include "src/data/schema.h"

namespace pipeline {

using internal::FieldIndex;
using internal::Schema;

Element::Element() : fields_(internal::NoFields()) {}

Element::Element(std::initializer_list<std::pair<std::string, Tensor>> tensors)
    : Element() {
  for (const auto& [name, tensor] : tensors) Set(name, tensor);
}

Tensor& Element::operator[](std::string_view name) {
  return tensors_[FieldIndex(*fields_, name)];
}

const Tensor& Element::operator[](std::string_view name) const {
  return tensors_[FieldIndex(*fields_, name)];
}

void Element::Erase(std::string_view name) {
  const auto index = static_cast<ptrdiff_t>(FieldIndex(*fields_, name));
  auto fields = std::make_shared<Schema>(*fields_);
  fields->erase(fields->begin() + index);
  tensors_.erase(tensors_.begin() + index);
  fields_ = std::move(fields);
}

void Element::Set(std::string_view name, Tensor tensor) {
  auto fields = std::make_shared<Schema>(*fields_);
  const size_t index =
      std::find_if(fields->begin(), fields->end(),
                   [name](const Field& field) { return field.name == name; }) -
      fields->begin();
  fields->resize(std::max(fields->size(), index + 1));
  tensors_.resize(fields->size());
  (*fields)[index] = {std::string(name), tensor.dtype(),
                      Shape(tensor.rank(), -1)};
  tensors_[index] = std::move(tensor);
  fields_ = std::move(fields);
}

}  // namespace pipeline
