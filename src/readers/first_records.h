// The sizes of a file's first records, from which a source guesses at the rest.
// They decide how a shuffle cuts files, so saved states depend on them.

#ifndef PIPELINE_READERS_FIRST_RECORDS_H_
#define PIPELINE_READERS_FIRST_RECORDS_H_

#include <cstdint>

#include "pipeline/error.h"

namespace pipeline::internal {

class SourceOp;

struct FirstRecords {
  // Of those that begin in the first 64 KiB. Reading stops at one that is over
  // an eighth of the file, which then counts as large as the file.
  static FirstRecords Of(const SourceOp& source, int64_t file);

  int64_t count = 0;
  double stored_bytes = 0;  // Roughly, what they take of the file.
  int64_t largest = 0;      // With its framing.
};

// Whether the error is met again in its turn, by whoever reads that file.
// Others may be this rank's alone, and must not make it plan differently.
bool IsFaultOfContents(const Error& error);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_FIRST_RECORDS_H_
