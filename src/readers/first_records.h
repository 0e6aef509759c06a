// The sizes of a file's first records, from which a source estimates the rest.
// They decide how a shuffle cuts files, so saved states depend on them.

#ifndef PIPELINE_READERS_FIRST_RECORDS_H_
#define PIPELINE_READERS_FIRST_RECORDS_H_

#include <cstdint>

#include "pipeline/error.h"

namespace pipeline::internal {

class SourceOp;

struct FirstRecords {
  // Measures the records that begin in the first 64 KiB. It stops at one that
  // is larger than an eighth of the file, and counts that as large as the file.
  static FirstRecords Of(const SourceOp& source, int64_t file);

  int64_t count = 0;
  double stored_bytes = 0;  // Roughly how much of the file they take.
  int64_t largest = 0;      // With its framing.
};

// Whether whoever reads that file will meet the error too, so that it can be
// ignored for now. Other errors may hit only this rank, and must not make it
// plan differently from the others.
bool IsFaultOfContents(const Error& error);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_FIRST_RECORDS_H_
