// A function of a library that is loaded at run time. We declare these ourselves, so that no build needs NVIDIA's
// headers, and tests/doubles/*_header_check.cpp hold each declaration against them.
#pragma once

#include "system/library.h"

namespace ddpdoctor {

template <class Function>
struct Symbol {
  using Pointer = Function*;

  const char* name;

  // Throws LibraryError.
  Pointer in(const SharedLibrary& library) const { return library.require<Function>(name); }
  // Null where the library lacks it.
  Pointer if_in(const SharedLibrary& library) const { return library.find<Function>(name); }
};

// Nearly all of NVIDIA's return a code, of which 0 is success.
template <class... Arguments>
using NvidiaCall = Symbol<int(Arguments...)>;

}  // namespace ddpdoctor
