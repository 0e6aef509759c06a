// The whole public API, but for the headers that need other libraries.

#ifndef PIPELINE_PIPELINE_H_
#define PIPELINE_PIPELINE_H_

#include "pipeline/array_view.h"
#include "pipeline/arrow.h"
#include "pipeline/benchmark.h"
#include "pipeline/dataset.h"
#include "pipeline/device.h"
#include "pipeline/error.h"
#include "pipeline/example.h"
#include "pipeline/executor.h"
#include "pipeline/file_format.h"
#include "pipeline/file_system.h"
#include "pipeline/files.h"
#include "pipeline/filespec.h"
#include "pipeline/graph.h"
#include "pipeline/index.h"
#include "pipeline/loader.h"
#include "pipeline/media_info.h"
#include "pipeline/parquet.h"
#include "pipeline/printable.h"
#include "pipeline/queue.h"
#include "pipeline/reader.h"
#include "pipeline/resources.h"
#include "pipeline/runner.h"
#include "pipeline/sniff.h"
#include "pipeline/stats.h"
#include "pipeline/stores.h"
#include "pipeline/tables.h"
#include "pipeline/tar.h"
#include "pipeline/tfrecord.h"
#include "pipeline/token_files.h"
#include "pipeline/tokenizer.h"
#include "pipeline/transform.h"

#endif  // PIPELINE_PIPELINE_H_
