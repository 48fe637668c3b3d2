#pragma once

namespace ddpdoctor {

// oneDNN brings in OpenMP, which reads the job's OMP_* variables as the program loads: OMP_PROC_BIND would pin the
// doctor and all its ranks to one CPU. So they are hidden from before then until this call, which main() makes first.
void reveal_openmp_variables();

}  // namespace ddpdoctor
