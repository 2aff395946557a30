find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/runtime) # for bindings.h
target_link_libraries(_native PRIVATE tilejit::tilejit ${CMAKE_DL_LIBS})
# A RUNPATH would hide the interpreter's RPATH, by which conda's packages share a newer C++ runtime.
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
target_compile_options(nanobind-static PRIVATE -w)

# With this folder of the build on PYTHONPATH, the package works as it does when installed.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tilejit)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package}/include/tilejit)
file(GLOB scripts CONFIGURE_DEPENDS tilejit/*.py tilejit/*.pyi tilejit/py.typed)
foreach(script IN LISTS scripts)
  configure_file(${script} ${package} COPYONLY)
endforeach()
foreach(header IN LISTS public_headers)
  configure_file(${header} ${package}/include/tilejit COPYONLY)
endforeach()

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION tilejit COMPONENT python)
  install(TARGETS tilejit LIBRARY DESTINATION tilejit/lib COMPONENT python NAMELINK_SKIP)
  install(FILES ${public_headers} DESTINATION tilejit/include/tilejit COMPONENT python)
endif()
