#include "system/library.h"

#include <dlfcn.h>
#include <link.h>

namespace ddpdoctor {

SharedLibrary::SharedLibrary(const std::string& name) : handle_(::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw LibraryError(::dlerror());
}

bool SharedLibrary::is_loaded(const std::string& name) {
  return ::dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

std::string SharedLibrary::path() const {
  const link_map* map = nullptr;
  return ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

void* SharedLibrary::address_of(const char* name) const { return ::dlsym(handle_, name); }

}  // namespace ddpdoctor
