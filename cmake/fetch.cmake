# opgraph_fetch(NAME DEBIAN_PACKAGE URL SHA256) adds a dependency that find_package did not find, from its source.

if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()
include(FetchContent)

function(opgraph_fetch name debian_package url sha256)
  cmake_path(GET url FILENAME file)
  set(archive ${PROJECT_BINARY_DIR}/downloads/${name}-${file})
  string(TOUPPER ${name} upper)
  if(NOT EXISTS ${archive} AND NOT FETCHCONTENT_SOURCE_DIR_${upper})
    message(STATUS "${name} is not installed: downloading ${url}")
    file(DOWNLOAD ${url} ${archive} STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
    list(POP_FRONT status code)
    if(NOT code EQUAL 0)
      file(REMOVE ${archive})
      message(FATAL_ERROR "opgraph needs ${name}, which is not installed and could not be downloaded (${status}). "
                          "Run scripts/setup, or install it yourself: apt-get install ${debian_package}")
    endif()
  endif()
  FetchContent_Declare(${name} URL ${archive} URL_HASH SHA256=${sha256})
  FetchContent_MakeAvailable(${name})
endfunction()
