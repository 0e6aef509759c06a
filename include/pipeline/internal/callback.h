// Callback stages with what only a binding needs, such as worker processes.
// This is not part of the public API.

#ifndef PIPELINE_INTERNAL_CALLBACK_H_
#define PIPELINE_INTERNAL_CALLBACK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline::internal {

// A stage of the library's own whose work a binding does, as Python's chat is.
struct Derivation {
  // The op's type, and all that decides its output. A saved state holds both.
  std::string type;
  std::string arguments;
  // The fields that the function gets. Records may lack the optional ones.
  std::vector<std::string> inputs;
  std::vector<std::string> optional_inputs;
  // Those that it returns, which replace any of the same names.
  std::vector<Field> outputs;
  // If not empty, the output that has the labels of the other outputs' tokens.
  std::string labels;
  std::function<Element(const Element&)> function;
  int processes = 0;  // As in Callback.
};

// Like Dataset::Map(), but the record keeps its other fields, and an Error of
// the function gains the record's place and can be skipped as damage.
Dataset Derive(const Dataset& input, Derivation derivation,
               CallbackOptions options, const Location& at);

struct Callback {
  // How many results each record has.
  enum class Results : uint8_t { kOne, kItselfOrNone, kAny };

  // Both follow from the seed, the epoch and the address of a group's first
  // record.
  struct Seeds {
    uint64_t random;  // For Dataset::RandomMap().
    uint64_t global;  // For a worker's global generators.
  };

  // Replaces a group of records with its results.
  std::function<void(std::vector<Element>& group, Seeds seeds)> call{};
  Results results = Results::kOne;
  int64_t group_size = 1;
  std::optional<uint64_t> seed{};
  // How many worker processes make the calls, if the Loader has been given
  // them. See workers.h.
  int processes = 0;
  // It loads what its input only names, so stages that choose rows go ahead of
  // it, as they do of Dataset::ReadFile().
  bool loads = false;
  // A result with no fields is Python's None, which marks a damaged record.
  bool may_give_none = false;
  // Only Derive() sets it.
  std::shared_ptr<const Derivation> derivation{};
};

// `type` is the op's, which saved states hold.
Dataset AddCallback(const Dataset& input, std::string type, Callback callback,
                    CallbackOptions options, const Location& at);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_CALLBACK_H_
