# What a build by pip takes from the packages that pyproject.toml requires, so that it needs nothing but a compiler.

option(OPGRAPH_BUNDLE_ONEDNN "Put Intel's build of oneDNN into the wheel, rather than depend on one that is installed" ON)

# opgraph_find_packaged(VARIABLE PACKAGE FILE) finds the folder in which a Python package has FILE. It is empty if
# there is none.
function(opgraph_find_packaged variable package file)
  set(script [[
import importlib.metadata, sys
package, file = sys.argv[1:]
path = next(path for path in importlib.metadata.files(package) if path.match(file))
print(str(path.locate().resolve().parent).removesuffix(("/" + file).rpartition("/")[0]))
]])
  execute_process(COMMAND ${Python_EXECUTABLE} -c "${script}" ${package} ${file}
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

opgraph_find_packaged(packaged_json_headers nlohmann-json nlohmann/json.hpp)
opgraph_find_packaged(packaged_dlpack_headers apache-tvm-ffi dlpack/dlpack.h)

# This build needs no more of the C++ runtime than any Python has loaded.
if(OPGRAPH_WITH_ONEDNN AND OPGRAPH_BUNDLE_ONEDNN)
  opgraph_find_packaged(packaged_onednn_headers onednn-devel-cpu-gomp oneapi/dnnl/dnnl.h)
  opgraph_find_packaged(onednn_library_folder onednn-cpu-gomp libdnnl.so.3)
  opgraph_find_packaged(onednn_notices onednn-cpu-gomp THIRD-PARTY-PROGRAMS)
endif()
if(packaged_onednn_headers AND onednn_library_folder)
  set(is_onednn_bundled ON)
  set(OPGRAPH_ONEDNN_INCLUDE_DIR ${packaged_onednn_headers})
  set(OPGRAPH_ONEDNN_LIBRARY ${onednn_library_folder}/libdnnl.so.3)
  install(FILES ${OPGRAPH_ONEDNN_LIBRARY} DESTINATION opgraph COMPONENT python)
  install(FILES ${onednn_notices}/LICENSE ${onednn_notices}/THIRD-PARTY-PROGRAMS
    DESTINATION ${SKBUILD_METADATA_DIR}/licenses/onednn COMPONENT python)
endif()
