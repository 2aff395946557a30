# Turns each file of device helpers into a string literal that codegen includes.
file(GLOB helper_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/codegen/device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${helper_files})
foreach(path IN LISTS helper_files)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${name}.inc
    CONTENT "R\"cuda(@text@)cuda\"\n" @ONLY)
endforeach()
target_include_directories(tilejit_codegen PRIVATE ${PROJECT_BINARY_DIR}/embedded)
