// Looks a function up under the name and type that NVIDIA's header gives it, which may end in a version.
#pragma once

#define DDPDOCTOR_QUOTED(name) #name
#define DDPDOCTOR_REQUIRED(library, function) (library).require<decltype(function)>(DDPDOCTOR_QUOTED(function))
#define DDPDOCTOR_OPTIONAL(library, function) (library).find<decltype(function)>(DDPDOCTOR_QUOTED(function))
