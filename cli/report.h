// What the commands print: text for people, and JSON for scripts. Neither lets
// a byte from a file steer a terminal.

#ifndef PIPELINE_CLI_REPORT_H_
#define PIPELINE_CLI_REPORT_H_

#include <string>

#include "cli/subcommands.h"
#include "pipeline/graph.h"
#include "pipeline/index.h"

namespace pipeline::cli {

std::string TextReport(const BenchResult& result);
std::string TextReport(const Inspection& inspection);
std::string TextReport(const Verification& result);
std::string TextReport(const Conversion& result);
std::string TextReport(const IndexSummary& summary);
std::string TextReport(const GraphDump& dump);

std::string JsonReport(const BenchResult& result);
std::string JsonReport(const Inspection& inspection);
std::string JsonReport(const Verification& result);
std::string JsonReport(const Conversion& result);
std::string JsonReport(const IndexSummary& summary);
std::string JsonReport(const GraphDump& dump);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_REPORT_H_
