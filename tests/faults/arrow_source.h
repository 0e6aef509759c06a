// A table that is handed over through Arrow's C interface, with no library.

#ifndef PIPELINE_TESTS_FAULTS_ARROW_SOURCE_H_
#define PIPELINE_TESTS_FAULTS_ARROW_SOURCE_H_

#include "pipeline/dataset.h"

namespace pipeline::testing {

// The field `tokens`, in several row groups. It reads no file, but its batches
// fail to come when a read would.
Dataset ArrowTokens();

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_ARROW_SOURCE_H_
