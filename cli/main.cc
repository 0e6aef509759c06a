#include "cli/command.h"

int main(int argc, char** argv) {
  return pipeline::cli::RunCommand({argv + 1, argv + argc});
}
