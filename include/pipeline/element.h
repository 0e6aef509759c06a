// A record or a batch: named tensors, in order.

#ifndef PIPELINE_ELEMENT_H_
#define PIPELINE_ELEMENT_H_

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/dtype.h"
#include "pipeline/tensor.h"

namespace pipeline {

// Describes one of them.
struct Field {
  std::string name;
  DType dtype = DType::kString;
  Shape shape{};  // -1 where the size varies.

  bool operator==(const Field&) const = default;
};

// The tensors that the library hands out are the receiver's to keep and to
// write to.
class Element {
 public:
  // With no fields, as yet.
  Element();
  Element(std::initializer_list<std::pair<std::string, Tensor>> tensors);
  // A tensor for each field.
  Element(std::shared_ptr<const std::vector<Field>> fields, Tuple tensors)
      : fields_(std::move(fields)), tensors_(std::move(tensors)) {}

  // Throw InvalidArgument, listing the fields, if there is no such field.
  Tensor& operator[](std::string_view name);
  const Tensor& operator[](std::string_view name) const;
  void Erase(std::string_view name);
  // Replaces a field, or adds it.
  void Set(std::string_view name, Tensor tensor);

  // In the same order. Elements of one pass share their fields.
  const std::vector<Field>& fields() const { return *fields_; }
  Tuple& tensors() { return tensors_; }
  const Tuple& tensors() const { return tensors_; }

 private:
  std::shared_ptr<const std::vector<Field>> fields_;
  Tuple tensors_;
};

}  // namespace pipeline

#endif  // PIPELINE_ELEMENT_H_
