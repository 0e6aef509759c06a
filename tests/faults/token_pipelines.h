// Pipelines that shuffle, mix, pack and batch tokens.

#ifndef PIPELINE_TESTS_FAULTS_TOKEN_PIPELINES_H_
#define PIPELINE_TESTS_FAULTS_TOKEN_PIPELINES_H_

#include "tests/faults/drawing.h"
#include "tests/faults/pipelines.h"

namespace pipeline::testing {

DrawnPipeline DrawTokenPipeline(Drawing& drawing);

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_TOKEN_PIPELINES_H_
