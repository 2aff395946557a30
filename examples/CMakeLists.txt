file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(tilejit_example_support STATIC ${support})
target_link_libraries(tilejit_example_support PUBLIC tilejit::tilejit tilejit_fmt)

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS programs)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE tilejit_example_support)
endforeach()

add_subdirectory(interop)
add_subdirectory(llama)
