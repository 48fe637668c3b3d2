# `explain` under ASan and UBSan, in any build. Only what reads and judges logs is compiled again, and unoptimised, to be
# quick. The rest comes from the ordinary libraries, over whose objects the program's own win.
file(GLOB sources CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/logs/*.cpp" "${PROJECT_SOURCE_DIR}/diagnosis/log_*.cpp" "${PROJECT_SOURCE_DIR}/diagnosis/secret*.cpp")
foreach(source diagnosis/explanation report/page report/terminal system/literal_filter system/text)
  list(APPEND sources "${PROJECT_SOURCE_DIR}/${source}.cpp")
endforeach()

add_executable(log_mixes log_mixes.cpp ${sources})
target_link_libraries(log_mixes PRIVATE ddpdoctor_logs ddpdoctor_saved Re2::Re2 ZLIB::ZLIB)
target_compile_options(log_mixes PRIVATE -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(log_mixes PRIVATE -fsanitize=address,undefined LINKER:--allow-multiple-definition)
set_target_properties(log_mixes PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# The table's `using enum` would reach into the files that follow it, and the linter wants the program by itself.
set_source_files_properties(log_mixes.cpp "${PROJECT_SOURCE_DIR}/diagnosis/log_table.cpp" PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
