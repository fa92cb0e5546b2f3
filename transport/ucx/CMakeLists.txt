# Memory handles in requests came with UCX 1.13.
find_package(ucx 1.13 CONFIG QUIET)
if(ucx_FOUND)
  set(ucx_libraries ucx::ucp ucx::ucs)
else()
  find_package(PkgConfig QUIET)
  if(PkgConfig_FOUND)
    pkg_check_modules(ucx_pkg QUIET IMPORTED_TARGET ucx>=1.13 ucx-ucs)
  endif()
  if(NOT ucx_pkg_FOUND)
    message(NOTICE "Building without the ucx transport: UCX 1.13 or later was not found")
    return()
  endif()
  set(ucx_libraries PkgConfig::ucx_pkg)
endif()

gradwire_add_module(gradwire_ucx
  SOURCES
    config.cpp
    context.cpp
    endpoint.cpp
    data_path.cpp
    inbox.cpp
    log.cpp
    outbox.cpp
    ucx_link.cpp
    ucx_transport.cpp
  LINK ${ucx_libraries})
gradwire_add_proto(gradwire_ucx ${PROJECT_SOURCE_DIR} notes.proto)
