// Lets the library's own threads run Python code.

#ifndef PIPELINE_PYTHON_BINDINGS_FOREIGN_THREADS_H_
#define PIPELINE_PYTHON_BINDINGS_FOREIGN_THREADS_H_

#include "python/bindings/bindings.h"

namespace pipeline::python {

// Registers what must happen at a fork and at exit.
void PrepareForForeignThreads();

// Whether the interpreter is past its exit handlers.
bool IsFinalizing();

// Holds the GIL, on any thread; it may be held already. A thread keeps its
// Python state, and so its threading.local values, until it ends.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  bool taken_ = false;
};

// Marks a call of the user's code, with the GIL held. The interpreter's exit
// waits briefly for those under way and holds back new ones, because extensions
// such as PyTorch abort if Python ends a thread that is inside them.
class UserCall {
 public:
  UserCall();
  UserCall(const UserCall&) = delete;
  UserCall& operator=(const UserCall&) = delete;
  ~UserCall();
};

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_FOREIGN_THREADS_H_
