# `cmake --install`, and the package that `find_package(opgraph)` reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/opgraph)
set(targets opgraph)
if(TARGET cudnn_frontend)
  list(APPEND targets cudnn_frontend)
endif()

set_target_properties(opgraph PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${targets} EXPORT opgraph)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT opgraph NAMESPACE opgraph:: FILE opgraph-config.cmake DESTINATION ${package_dir})

write_basic_package_version_file(opgraph-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/opgraph-config-version.cmake DESTINATION ${package_dir})
