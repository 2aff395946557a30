# Which folders of codegen may include which. The build runs this file as a script, since an
# include path cannot tell them apart: cmake -DCODEGEN=FOLDER -P codegen_folders.cmake
if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(CODEGEN ${PROJECT_SOURCE_DIR}/codegen)
  file(GLOB_RECURSE checked CONFIGURE_DEPENDS ${CODEGEN}/*.cpp ${CODEGEN}/*.h)
  add_custom_command(OUTPUT codegen_folders.checked DEPENDS ${checked} ${CMAKE_CURRENT_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -DCODEGEN=${CODEGEN} -P ${CMAKE_CURRENT_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -E touch codegen_folders.checked
    COMMENT "Checking what the folders of codegen include" VERBATIM)
  add_custom_target(tilejit_codegen_folders DEPENDS codegen_folders.checked)
  add_dependencies(tilejit_codegen tilejit_codegen_folders)
  return()
endif()

cmake_minimum_required(VERSION 3.22)
set(below_analysis target)
set(below_layout target analysis)
set(below_schedule target analysis layout)
set(below_passes target analysis layout schedule)
# The emitter decides nothing: of the schedule it sees only what has been written into the IR.
set(below_emit target analysis layout schedule/annotations.h)

file(GLOB_RECURSE files RELATIVE ${CODEGEN} ${CODEGEN}/*.cpp ${CODEGEN}/*.h)
# These stand above all the folders.
list(FILTER files EXCLUDE REGEX "^(lower|describe)\\.")
foreach(file IN LISTS files)
  string(REGEX MATCH "^[^/]*" folder ${file})
  set(allowed ${folder} ${below_${folder}})
  # The other files at the top are for every folder to use.
  if(folder STREQUAL file)
    set(allowed target)
  endif()
  file(STRINGS ${CODEGEN}/${file} lines REGEX "^ *# *include *[\"<]")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^[^\"<]*[\"<](\\.\\./)*([^\">]*).*" "\\2" header "${line}")
    string(REGEX MATCH "^[^/]*" its_folder ${header})
    if((IS_DIRECTORY ${CODEGEN}/${its_folder} OR header MATCHES "^(lower|describe)\\.h$")
       AND NOT its_folder IN_LIST allowed AND NOT header IN_LIST allowed)
      list(JOIN allowed ", " names)
      message(SEND_ERROR "codegen/${file} includes ${header}, but may use only: ${names}")
    endif()
  endforeach()
endforeach()
