# opgraph_embed(OUTPUT FILE...) writes OUTPUT: one `{"name", R"(text)"},` for each file, to be included in an array.
# A file of src/ops is named "ops/NAME"; any other goes by its name alone.

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(path IN LISTS FILES)
    cmake_path(GET path FILENAME name)
    if(path MATCHES "/ops/[^/]*$")
      set(name "ops/${name}")
    endif()
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE ${OUTPUT} "${entries}")
  return()
endif()

function(opgraph_embed output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DFILES=${ARGN}" -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${ARGN}
    VERBATIM)
endfunction()
