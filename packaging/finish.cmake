# CPack runs this on the staged files, before it packs them.
if(CPACK_GENERATOR STREQUAL "TGZ")
  execute_process(COMMAND "${CMAKE_CURRENT_LIST_DIR}/make-relocatable" "${CPACK_TEMPORARY_DIRECTORY}"
    COMMAND_ERROR_IS_FATAL ANY)
else()
  # Where Debian's policy and its zsh look.
  set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
  file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
  file(COPY_FILE "${share}/doc/ddpdoctor/LICENSE" "${share}/doc/ddpdoctor/copyright")
  execute_process(COMMAND gzip -9n "${share}/man/man1/ddpdoctor.1" COMMAND_ERROR_IS_FATAL ANY)
endif()
