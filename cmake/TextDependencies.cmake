# The libraries that Linnet::text links, as Linnet::pcre2 and Linnet::utf8proc where they are found.
# The installed package reads this too, so that it holds no path from the machine that built it.

foreach(linnet_library IN ITEMS pcre2-8 utf8proc)
  string(REGEX REPLACE "-8$" "" linnet_name ${linnet_library})
  string(TOUPPER LINNET_${linnet_name} linnet_variable)
  # A cross-built program takes them in, since its target may not have them.
  if(CMAKE_CROSSCOMPILING)
    find_library(${linnet_variable} lib${linnet_library}.a)
  endif()
  find_library(${linnet_variable} ${linnet_library})
  if(${linnet_variable} AND NOT TARGET Linnet::${linnet_name})
    add_library(Linnet::${linnet_name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(Linnet::${linnet_name} PROPERTIES IMPORTED_LOCATION ${${linnet_variable}})
  endif()
endforeach()
