set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build folder is laid out as an installation is, so the program finds its parts in one way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(MANTISSA_PLUG_IN_FOLDER ${PROJECT_BINARY_DIR}/lib/mantissa)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/mantissa ${PROJECT_BINARY_DIR}/share/doc/mantissa)
foreach(folder projects python resources/lessons)
    cmake_path(GET folder FILENAME name)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/mantissa/${name} SYMBOLIC)
endforeach()
foreach(part README.md CHANGELOG.md LICENSE docs)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${part} ${PROJECT_BINARY_DIR}/share/doc/mantissa/${part} SYMBOLIC)
endforeach()

# Most of a build would be spent on reading the same headers, so the files of a folder are compiled several at a time.
# Private names must therefore differ from file to file within a folder.
option(CMAKE_UNITY_BUILD "Compile several files as one" ON)
set(MANTISSA_FILES_PER_UNIT 12)

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

add_library(mantissa_settings INTERFACE)
target_include_directories(mantissa_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(mantissa_settings INTERFACE MANTISSA_VERSION="${PROJECT_VERSION}" QT_NO_KEYWORDS)
target_compile_options(mantissa_settings INTERFACE
    -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wfloat-conversion
    # A switch that forgets an enumerator, such as a new optimizer or loss, must not compile.
    -Werror=switch
    # GCC takes a file that is compiled with others for a header.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
    $<$<BOOL:${MANTISSA_WARNINGS_AS_ERRORS}>:-Werror>
    # A fused multiply-add would round where the plan does not. Never add -ffast-math: infinities are our data.
    -ffp-contract=off
    # These two change no value, and let loops with comparisons and square roots vectorise.
    -fno-trapping-math -fno-math-errno)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # Both give false alarms: dangling-reference when a temporary returns a reference to something that outlives it, as
    # JsonCursor::value() does, and maybe-uninitialized when a std::variant is moved.
    target_compile_options(mantissa_settings INTERFACE -Wno-dangling-reference -Wno-maybe-uninitialized)
endif()

# {fmt} is linked where it is installed. Its headers alone will do too, such as those that come with PyTorch.
find_package(fmt QUIET)
if(fmt_FOUND)
    target_link_libraries(mantissa_settings INTERFACE fmt::fmt)
else()
    find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
    target_include_directories(mantissa_settings SYSTEM INTERFACE ${FMT_INCLUDE_DIR})
    target_compile_definitions(mantissa_settings INTERFACE FMT_HEADER_ONLY)
endif()

# The standard library is precompiled once, for every library that has no precompiled header of its own.
set(MANTISSA_STANDARD_HEADERS <algorithm> <cmath> <filesystem> <functional> <map> <memory> <mutex> <optional> <set>
    <span> <string> <thread> <variant> <vector> <fmt/format.h>)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(mantissa_standard_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
target_link_libraries(mantissa_standard_headers PRIVATE mantissa_settings)
target_precompile_headers(mantissa_standard_headers PRIVATE ${MANTISSA_STANDARD_HEADERS})

# Compiles the target's .cpp files in units of at most `size`, each from one folder.
function(mantissa_group_by_folder target size)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
    list(FILTER ARGN INCLUDE REGEX "\\.cpp$")
    foreach(source ${ARGN})
        cmake_path(GET source PARENT_PATH folder)
        string(MAKE_C_IDENTIFIER "in_${folder}" group)
        list(LENGTH ${group} earlier)
        list(APPEND ${group} ${source})
        math(EXPR unit "${earlier} / ${size}")
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group}_${unit})
    endforeach()
endfunction()

# Makes the target mantissa_NAME from the source files under FOLDERS, less those under EXCLUDE.
function(mantissa_library name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "FOLDERS;EXCLUDE;PUBLIC;PRIVATE;PRECOMPILE")
    foreach(folder ${ARG_FOLDERS})
        file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp ${folder}/*.h)
        list(APPEND sources ${found})
    endforeach()
    foreach(folder ${ARG_EXCLUDE})
        list(FILTER sources EXCLUDE REGEX "^${folder}/")
    endforeach()
    add_library(mantissa_${name} STATIC ${sources})
    target_link_libraries(mantissa_${name} PUBLIC mantissa_settings ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
    if(ARG_PRECOMPILE)
        target_precompile_headers(mantissa_${name} PRIVATE ${MANTISSA_STANDARD_HEADERS} ${ARG_PRECOMPILE})
    else()
        target_precompile_headers(mantissa_${name} REUSE_FROM mantissa_standard_headers)
    endif()

    mantissa_group_by_folder(mantissa_${name} ${MANTISSA_FILES_PER_UNIT} ${sources})
endfunction()
