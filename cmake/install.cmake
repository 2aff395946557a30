include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/tilejit)
install(TARGETS tilejit EXPORT tilejit LIBRARY DESTINATION lib)
install(DIRECTORY include/tilejit DESTINATION include)
install(EXPORT tilejit NAMESPACE tilejit:: FILE tilejitConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/tilejitConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilejitConfigVersion.cmake DESTINATION ${package_folder})
