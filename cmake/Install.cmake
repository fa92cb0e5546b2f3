# The installed package, for find_package(gradwire). It can be moved, and asks its users for no other package:
# the public headers show no third-party type, and the libraries keep their dependencies private.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gradwire)

set_property(TARGET gradwire APPEND PROPERTY INSTALL_RPATH $ORIGIN)
install(TARGETS gradwire_comm gradwire EXPORT gradwire INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS gradwire_transport_headers EXPORT gradwire INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/gradwire TYPE INCLUDE PATTERN binding EXCLUDE)  # no promise covers it
install(EXPORT gradwire NAMESPACE gradwire:: FILE gradwire-targets.cmake DESTINATION ${package_dir})

write_basic_package_version_file(gradwire-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/gradwire-config.cmake ${PROJECT_BINARY_DIR}/gradwire-config-version.cmake
  DESTINATION ${package_dir})

if(GRADWIRE_BUILD_TOOLS)
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET gradwire_cli gradwire_bench APPEND PROPERTY INSTALL_RPATH $ORIGIN/${lib_from_bin})
  install(TARGETS gradwire_cli gradwire_bench)
endif()
