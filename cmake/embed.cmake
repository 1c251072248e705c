# Writes OUTPUT, a C file in which the list SYMBOL holds FILES. Run it with cmake -P.

set(text "#include \"base/embedded.h\"\n\nconst struct embedded_file ${SYMBOL}[] = {\n")
foreach(path IN LISTS FILES)
  get_filename_component(name "${path}" NAME)
  file(SIZE "${path}" size)
  file(READ "${path}" digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND text "    {\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE "${OUTPUT}" "${text}    {0},\n};\n")
