include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/tilejit)
install(TARGETS tilejit EXPORT tilejit LIBRARY DESTINATION lib)
install(DIRECTORY include/tilejit DESTINATION include)
install(EXPORT tilejit NAMESPACE tilejit:: FILE tilejitConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/tilejitConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilejitConfigVersion.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  install(FILES README.md DESTINATION share/doc/tilejit)
  install(DIRECTORY docs DESTINATION share/doc/tilejit)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_FILE_NAME tilejit-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
