// Ops as data, for language bindings. This is not part of the public API.
//
// A binding describes what its user asked for as a Call, and Build() hands that
// to the Factory of the same name, which stands beside the op's code. So a new
// op needs no code in any binding. The Dataset remembers the call, and that is
// all that is needed to print it, or to make it again in another process.
//
// Nothing refers to a Factory, so a binding must link the whole library.

#ifndef PIPELINE_INTERNAL_CALL_H_
#define PIPELINE_INTERNAL_CALL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline::internal {

struct NamedValue;

// One argument.
struct Value {
  using List = std::vector<Value>;
  using Dict = std::vector<NamedValue>;
  // Something that only the binding understands, such as a function.
  using Object = std::shared_ptr<void>;

  // The first stands for an argument that was left out.
  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string,
               List, Dict, Object>
      data;
};

struct NamedValue {
  std::string name;
  Value value;
};

struct Call {
  std::string name;  // As the user writes it: "read_csv".
  std::vector<Dataset> inputs;
  Value::Dict arguments;
  Location at;
};

// Throws what the op does, or Internal if the call does not fit its factory.
Dataset Build(Call call);
// Null unless Build() made the Dataset.
const Call* CallOf(const Dataset& dataset);
// Whether a batching stage is among its ops.
bool IsBatched(const Dataset& dataset);

class CallReader;

// Registers `make` under `name`. Define one at namespace scope.
class Factory {
 public:
  Factory(std::string_view name, Dataset (*make)(CallReader& call)) noexcept;
  Factory(const Factory&) = delete;
  Factory& operator=(const Factory&) = delete;

 private:
  friend Dataset Build(Call call);

  std::string_view name_;
  Dataset (*make_)(CallReader&);
  const Factory* next_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_CALL_H_
