# CPack runs this on the staged files. It puts them where Debian's policy and its zsh look.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
file(COPY_FILE "${share}/doc/ddpdoctor/LICENSE" "${share}/doc/ddpdoctor/copyright")
execute_process(COMMAND gzip -9n "${share}/man/man1/ddpdoctor.1" COMMAND_ERROR_IS_FATAL ANY)
