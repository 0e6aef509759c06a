#include "pipeline/file_system.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <mutex>
#include <tuple>
#include <utility>

#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/foreign_threads.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

using FileTuple = std::tuple<std::string, int64_t, std::string>;
using HttpTuple =
    std::tuple<std::map<std::string, std::string>, std::string, double, double>;

FileInfo ToFileInfo(FileTuple file) {
  auto& [name, size, version] = file;
  return {std::move(name), size, std::move(version)};
}

FileTuple ToFileTuple(const FileInfo& file) {
  return {file.name, file.size, file.version};
}

HttpOptions ToHttpOptions(const HttpTuple& http) {
  const auto& [headers, ca_file, retry_seconds, stall_seconds] = http;
  return {headers, ca_file, retry_seconds, stall_seconds};
}

// Calls infeed._file_system._Adapter, whose methods check what the user's give.
class PythonFileSystem : public FileSystem {
 public:
  explicit PythonFileSystem(nb::handle adapter)
      : adapter_(KeepAlive(adapter)) {}

  std::optional<FileInfo> Stat(const std::string& url,
                               const std::stop_token& /*stop*/) override {
    const WithGil locked;
    const nb::object file = Ask("stat", nb::make_tuple(url));
    if (file.is_none()) return std::nullopt;
    return ToFileInfo(nb::cast<FileTuple>(file));
  }

  std::vector<FileInfo> List(const std::string& prefix, bool recursive,
                             const std::stop_token& /*stop*/) override {
    const WithGil locked;
    std::vector<FileInfo> files;
    for (const nb::handle file :
         Ask("list", nb::make_tuple(prefix, recursive))) {
      files.push_back(ToFileInfo(nb::cast<FileTuple>(file)));
    }
    return files;
  }

  size_t Read(const FileInfo& file, int64_t offset, std::span<char> out,
              const std::stop_token& /*stop*/) override {
    const WithGil locked;
    const auto bytes = nb::cast<nb::bytes>(
        Ask("read", nb::make_tuple(ToFileTuple(file), offset, out.size())));
    View(bytes).copy(out.data(), out.size());
    return bytes.size();
  }

 private:
  // The answer is a result, or an infeed.Error's code and message.
  nb::object Ask(const char* method, const nb::tuple& arguments) const {
    nb::object answer;
    try {
      const UserCall call;
      answer = Call(nb::getattr(adapter_.get(), method), arguments);
    } catch (const nb::python_error& error) {
      std::rethrow_exception(CarryException(error.value()));
    }
    if (nb::len(answer) == 1) return answer[0];
    throw Error(CodeNamed(answer[0]), nb::cast<std::string>(answer[1]));
  }

  std::shared_ptr<PyObject> adapter_;
};

// Plain C++ ownership, so that any thread may drop it without the GIL.
struct NativeFileSystem {
  std::shared_ptr<FileSystem> get;
};

void CheckSignalsOnMainThread() {
  if (gettid() != getpid() || IsFinalizing()) return;
  const WithGil locked;
  if (PyErr_CheckSignals() != 0) {
    std::rethrow_exception(CarryException(nb::python_error().value()));
  }
}

// `read` runs without the GIL, and returns how much of `size` it has filled.
template <typename Read>
nb::object ReadBytes(size_t size, const Read& read) {
  nb::object bytes =
      Own(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  const std::span out(PyBytes_AsString(bytes.ptr()), size);
  {
    const WithoutGil unlocked;
    size = read(out);
  }
  return size == out.size() ? bytes : ToBytes({out.data(), size});
}

// Python's threads may share it.
struct LockedFile {
  LockedFile(FileTuple info, int64_t read_ahead)
      : file(ToFileInfo(std::move(info)), read_ahead) {}

  RandomAccessFile file;
  std::mutex mutex;
};

void BindRandomAccess(nb::module_& module) {
  nb::class_<LockedFile>(module, "RandomAccessFile")
      .def(nb::init<FileTuple, int64_t>())
      .def(
          "prefetch",
          [](LockedFile& self, int64_t begin, int64_t end) {
            const std::lock_guard lock(self.mutex);
            self.file.Prefetch(begin, end);
          },
          ReleaseGil())
      .def("read", [](LockedFile& self, int64_t offset, size_t size) {
        return ReadBytes(size, [&](std::span<char> out) {
          const std::lock_guard lock(self.mutex);
          return self.file.Read(offset, out);
        });
      });
}

void BindNative(nb::module_& module) {
  nb::class_<NativeFileSystem>(module, "FileSystem")
      .def(
          "stat",
          [](const NativeFileSystem& self, const std::string& url) {
            const std::optional<FileInfo> file = self.get->Stat(url, {});
            return file ? std::optional(ToFileTuple(*file)) : std::nullopt;
          },
          ReleaseGil())
      .def(
          "list",
          [](const NativeFileSystem& self, const std::string& prefix,
             bool recursive) {
            std::vector<FileTuple> files;
            for (const FileInfo& file : self.get->List(prefix, recursive, {})) {
              files.push_back(ToFileTuple(file));
            }
            return files;
          },
          ReleaseGil())
      .def("read", [](const NativeFileSystem& self, FileTuple file,
                      int64_t offset, size_t size) {
        return ReadBytes(size, [&](std::span<char> out) {
          return self.get->Read(ToFileInfo(std::move(file)), offset, out, {});
        });
      });
}

}  // namespace

void BindFileSystem(nb::module_& module) {
  SetInterruptCheck(CheckSignalsOnMainThread);
  BindNative(module);
  BindRandomAccess(module);
  module.def("python_file_system", [](nb::handle adapter) {
    return NativeFileSystem{std::make_shared<PythonFileSystem>(adapter)};
  });
  module.def("http_file_system", [](const HttpTuple& http) {
    return NativeFileSystem{HttpFileSystem(ToHttpOptions(http))};
  });
  module.def("s3_file_system", [](const std::vector<std::string>& text,
                                  bool anonymous, const HttpTuple& http) {
    return NativeFileSystem{S3FileSystem(
        {text.at(0), text.at(1), text.at(2), text.at(3), text.at(4), text.at(5),
         anonymous, text.at(6), ToHttpOptions(http)})};
  });
  module.def("register_file_system",
             [](const std::string& prefix, const NativeFileSystem& system) {
               RegisterFileSystem(prefix, system.get);
             });
  module.def("unregister_file_system", [](const std::string& prefix) {
    RegisterFileSystem(prefix, nullptr);
  });
  module.def("set_disk_cache", &SetDiskCache);
}

}  // namespace pipeline::python
