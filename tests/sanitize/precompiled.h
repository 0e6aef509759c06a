// The headers that most units include. The sanitizer builds compile them once,
// and put them ahead of each unit.

#ifndef PIPELINE_TESTS_SANITIZE_PRECOMPILED_H_
#define PIPELINE_TESTS_SANITIZE_PRECOMPILED_H_

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>
#include <thread>
#include <unordered_map>

#include "pipeline/dataset.h"
#include "pipeline/loader.h"
#include "src/base/fail.h"
#include "src/data/column_builder.h"
#include "src/engine/op.h"
#include "src/engine/transform_op.h"

#endif  // PIPELINE_TESTS_SANITIZE_PRECOMPILED_H_
