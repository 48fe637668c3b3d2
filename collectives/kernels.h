// Arithmetic on arrays, vectorised for the processor that is found at run time.
#pragma once

#include "collectives/elements.h"

namespace ddpdoctor {

enum class InstructionSet : std::uint8_t { baseline, avx2 };

InstructionSet best_instruction_set();

// `out` may be `a` or `b`, and must otherwise overlap neither. Integers wrap around.
using Reduction = void (*)(void* out, const void* a, const void* b, std::size_t count);
// For avg this is the sum, which divide() completes.
Reduction reduction_for(DataType type, ReduceOp op, InstructionSet set = best_instruction_set());

// Integers are rounded toward zero.
void divide(DataType type, void* values, std::size_t count, int divisor, InstructionSet set = best_instruction_set());

// `type` is half or bfloat16.
void widen(DataType type, float* out, const void* in, std::size_t count, InstructionSet set = best_instruction_set());
void narrow(DataType type, void* out, const float* in, std::size_t count, InstructionSet set = best_instruction_set());

}  // namespace ddpdoctor
