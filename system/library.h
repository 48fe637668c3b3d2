// A shared library that is found at run time.
#pragma once

#include <stdexcept>
#include <string>

namespace ddpdoctor {

struct LibraryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// It stays loaded until the process ends, since its threads may outlive any owner.
class SharedLibrary {
 public:
  // `name` is a path, or a name for the loader to search for. Throws LibraryError.
  explicit SharedLibrary(const std::string& name);

  static bool is_loaded(const std::string& name);
  std::string path() const;

  // Null where the library lacks it.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

  template <class Function>
  Function* require(const char* name) const {
    auto* function = find<Function>(name);
    if (function == nullptr) throw LibraryError(path() + " has no function " + name);
    return function;
  }

 private:
  void* address_of(const char* name) const;

  void* handle_;
};

}  // namespace ddpdoctor
