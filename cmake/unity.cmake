# opgraph_add_sources(TARGET SOURCE...) adds sources, so that in a unity build each folder is compiled as one file.
# The file-local names of a folder must therefore differ. A source that has options of its own stays apart.

function(opgraph_add_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPGRAPH_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
