// A source of each kind that can give tokens.

#ifndef PIPELINE_TESTS_FAULTS_TOKEN_SOURCES_H_
#define PIPELINE_TESTS_FAULTS_TOKEN_SOURCES_H_

#include "pipeline/dataset.h"
#include "tests/faults/drawing.h"

namespace pipeline::testing {

struct TokenSource {
  Dataset dataset;  // It has the field `tokens`, of 1 to 15 int64.
  bool damaged = false;
  // Then it allows no ShuffleGlobal(), and no Split() by content.
  bool in_row_groups = false;
  bool uses_libparquet = false;
};

// With `with_id`, some also have the scalar field `id`.
TokenSource DrawTokenSource(Drawing& drawing, bool with_id);

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_TOKEN_SOURCES_H_
