# oneDNN's own package file asks for OpenCL on Debian, and leaves out its library folder on conda-forge.
# Set DNNL_ROOT to use a copy other than the system's.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
find_library(DNNL_LIBRARY dnnl)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(DNNL REQUIRED_VARS DNNL_LIBRARY DNNL_INCLUDE_DIR)

if(DNNL_FOUND AND NOT TARGET DNNL::dnnl)
    cmake_path(GET DNNL_LIBRARY PARENT_PATH dnnl_folder)
    add_library(DNNL::dnnl UNKNOWN IMPORTED)
    set_target_properties(DNNL::dnnl PROPERTIES
        IMPORTED_LOCATION ${DNNL_LIBRARY}
        INTERFACE_INCLUDE_DIRECTORIES ${DNNL_INCLUDE_DIR}
        INTERFACE_LINK_DIRECTORIES ${dnnl_folder})
endif()
