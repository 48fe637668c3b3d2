# The man page and the completions come from the table of flags, so they can't fall behind --help.
add_executable(write_manual write_manual.cpp man_page.cpp completions.cpp findings_page.cpp)
unite_folders(write_manual)
target_link_libraries(write_manual PRIVATE ddpdoctor_commands)
add_custom_command(OUTPUT ddpdoctor.1 ddpdoctor.bash _ddpdoctor ddpdoctor.fish findings.md
  COMMAND write_manual DEPENDS write_manual)
add_custom_target(manual ALL DEPENDS ddpdoctor.1)
add_custom_target(findings_page "${CMAKE_COMMAND}" -E copy findings.md "${PROJECT_SOURCE_DIR}/docs")
add_dependencies(findings_page manual)

set(made "${CMAKE_CURRENT_BINARY_DIR}")
install(FILES "${made}/ddpdoctor.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES "${made}/ddpdoctor.bash" DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions" RENAME ddpdoctor)
install(FILES "${made}/_ddpdoctor" DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
install(FILES "${made}/ddpdoctor.fish" DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")

# Every build compiles it, so that it can't rot.
add_library(host_verbs STATIC host_verbs.cpp)
target_include_directories(host_verbs SYSTEM PRIVATE "${Ibverbs_INCLUDE_DIR}")
target_link_libraries(host_verbs PRIVATE ddpdoctor_options ${CMAKE_DL_LIBS})

if(PORTABLE_TOOLCHAIN)
  set(PY_SPY "${PORTABLE_TOOLCHAIN}/usr/bin/py-spy")
  install(DIRECTORY "${PORTABLE_TOOLCHAIN}/licences" TYPE DOC)
elseif(SKBUILD)
  find_program(PY_SPY py-spy) # pyproject.toml asks for it
endif()
if(PY_SPY)
  # Not in bin, where it would replace the user's own.
  install(PROGRAMS "${PY_SPY}" DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/ddpdoctor")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ddpdoctor authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Finds out why a distributed PyTorch job won't start, hangs or is slow")
set(CPACK_PACKAGE_DESCRIPTION "It tests rendezvous, addresses, Gloo, NCCL, RDMA and training on the job's own
hosts, and names the host at fault, the cause and a fix.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_SOURCE_DIR}/finish.cmake")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openssh-client)
include(CPack)
