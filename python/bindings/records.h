// Elements to and from dicts. The GIL guards these classes.

#ifndef PIPELINE_PYTHON_BINDINGS_RECORDS_H_
#define PIPELINE_PYTHON_BINDINGS_RECORDS_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/element.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

// Field names as str objects, kept from one element to the next. Any thread may
// destroy it.
class Keys {
 public:
  nb::object Get(const std::vector<Field>& fields, size_t index);

 private:
  struct Key {
    std::string name;
    std::shared_ptr<PyObject> object;
  };
  std::vector<Key> keys_;
};

// A ragged field becomes a list of its rows. Without `numpy`, numbers on the
// CPU become a _core.Tensor, which the package hands to another framework.
nb::dict ToDict(const Element& element, Keys& keys, bool numpy = true);

// Reads what a callback returned. Any thread may destroy it.
class ResultReader {
 public:
  // Sharing is for a result that is copied before more Python code runs.
  enum class Arrays : uint8_t { kCopy, kShare };

  explicit ResultReader(std::vector<Field> declared)
      : declared_(std::move(declared)) {}

  // `callback`, an infeed._callbacks.Callback, converts or refuses whatever is
  // not of the commonest types. `input` is the fields that it was given.
  Element Read(nb::handle result, nb::handle callback,
               std::span<const Field> input, Arrays arrays = Arrays::kShare);

 private:
  // A tensor without running the package's Python code, if that is enough.
  std::optional<Tensor> ReadPlain(std::string_view name, size_t index,
                                  nb::handle value,
                                  std::span<const Field> input,
                                  bool copy) const;
  // Nothing unless it is a dict or a tuple of plain values, with `fields_`.
  std::optional<Element> ReadLikeLast(nb::handle result,
                                      std::span<const Field> input, bool copy);

  std::vector<Field> declared_;
  // Those of the last result, which the next is likely to share.
  std::shared_ptr<const std::vector<Field>> fields_ =
      std::make_shared<std::vector<Field>>();
  // Whether it was a tuple with one field for each place.
  bool last_was_flat_tuple_ = false;
};

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_RECORDS_H_
