find_package(benchmark REQUIRED)

add_executable(hot_paths hot_paths.cpp)
target_link_libraries(hot_paths PRIVATE ddpdoctor_collectives benchmark::benchmark)

add_executable(many_nodes many_nodes.cpp ../tests/unit/sample.cpp)
target_link_libraries(many_nodes PRIVATE ddpdoctor_report benchmark::benchmark)

add_executable(link_simulation link_simulation.cpp ../tests/unit/simulation.cpp ../tests/unit/sample.cpp)
target_link_libraries(link_simulation PRIVATE ddpdoctor_report)

add_executable(bare_gloo bare_gloo.cpp)
target_link_libraries(bare_gloo PRIVATE ddpdoctor_options gloo Threads::Threads)
target_compile_options(bare_gloo PRIVATE -O3) # which vectorises Gloo's sum, so that the yardstick is a fair one
