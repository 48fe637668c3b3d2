# `explain` under ASan and UBSan, in any build. Only what reads and judges logs is compiled again, and unoptimised, to be
# quick. The rest comes from the ordinary libraries, over whose objects the program's own win.
file(GLOB sources CONFIGURE_DEPENDS ../../logs/*.cpp ../../diagnosis/logs/*.cpp ../../diagnosis/secrets/*.cpp
  ../../diagnosis/wordings/*.cpp ../../report/terminal/page.cpp ../../report/terminal/terminal.cpp ../../system/text/*.cpp)
add_executable(log_mixes log_mixes.cpp ${sources})
unite_folders(log_mixes)
target_link_libraries(log_mixes PRIVATE ddpdoctor_logs ddpdoctor_report Re2::Re2 ZLIB::ZLIB)
target_compile_options(log_mixes PRIVATE -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(log_mixes PRIVATE -fsanitize=address,undefined LINKER:--allow-multiple-definition)
