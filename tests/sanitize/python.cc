// Python, as a program that a sanitizer can be linked into.

#include <Python.h>

// Python frees little at exit. conftest.py looks for leaks before that.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "leak_check_at_exit=0";
}

int main(int count, char** arguments) { return Py_BytesMain(count, arguments); }
