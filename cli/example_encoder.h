// Turns records of any source into serialised Examples.

#ifndef PIPELINE_CLI_EXAMPLE_ENCODER_H_
#define PIPELINE_CLI_EXAMPLE_ENCODER_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/element.h"
#include "pipeline/example.h"

namespace pipeline::cli {

// A field becomes a feature of its name, flattened; one with several axes also
// gives "NAME/shape". All records must have the same fields.
class ExampleEncoder {
 public:
  // Without `round`, a float64 is an error if float32 would cost it more than
  // its last digits: if it overflows, or is a whole number that would change.
  explicit ExampleEncoder(bool round) : round_(round) {}

  std::string Encode(const Element& record);

  // How to parse what it has encoded.
  const Features& features() const { return features_; }
  // The float64 fields in which a value changed on becoming a float32.
  const std::set<std::string>& rounded() const { return rounded_; }

 private:
  struct Slot {
    FeatureValues* values;
    FeatureValues* shape;  // Or null.
  };

  void MakeSlots(const std::vector<Field>& fields);
  void Store(const std::string& name, const Tensor& tensor, FeatureValues& out);
  void NoteRounding(const std::string& name, double value);

  bool round_;
  int64_t records_ = 0;
  Example example_;  // Kept, so that its lists are allocated once.
  std::vector<Slot> slots_;
  Features features_;
  std::set<std::string> rounded_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_EXAMPLE_ENCODER_H_
