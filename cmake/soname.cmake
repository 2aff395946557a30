# Structs cross the library by value, so its soname is a digest of the code in the public headers.
# A program that was built with other headers then fails to load, and cannot misread anything.
file(GLOB public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/tilejit/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})
set(interface "")
foreach(header IN LISTS public_headers)
  file(READ ${header} text)
  string(REGEX REPLACE "//[^\n]*|[ \r\n]" "" text "${text}")
  string(SHA256 interface "${interface}${text}")
endforeach()
string(SUBSTRING ${interface} 0 8 interface)
set_target_properties(tilejit PROPERTIES SOVERSION ${interface})
