find_package(Threads REQUIRED)

mantissa_library(numerics FOLDERS numerics)
mantissa_library(ops FOLDERS ops PUBLIC mantissa_numerics)
# Every batch goes through the loops of one, and every probe of a recipe through the other's. GCC does not vectorize
# them at -O2.
set_source_files_properties(ops/upload_download.cpp ops/fake_quantize.cpp PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_UNITY_BUILD_INCLUSION ON)
mantissa_library(reference FOLDERS backends/reference PUBLIC mantissa_ops)
mantissa_library(conformance FOLDERS backends/conformance PUBLIC mantissa_ops PRIVATE mantissa_reference)
mantissa_library(gpu FOLDERS backends/gpu PUBLIC mantissa_ops PRIVATE ${CMAKE_DL_LIBS})
mantissa_library(model FOLDERS model PUBLIC mantissa_ops)
mantissa_library(plan FOLDERS plan PUBLIC mantissa_model)
mantissa_library(project FOLDERS project EXCLUDE project/editing PUBLIC mantissa_plan)
# These three use each other: a step calls on replicas and probes, and both of those run steps.
mantissa_library(training FOLDERS training distributed diagnostics EXCLUDE distributed/mpi diagnostics/preview
    PUBLIC mantissa_project Threads::Threads)

if(MANTISSA_CUDA)
    add_subdirectory(backends/cuda)
endif()

if(MANTISSA_ENGINE_ONLY)
    return()
endif()

if(MANTISSA_MPI)
    find_package(MPI QUIET COMPONENTS C)
endif()
if(MANTISSA_MPI AND MPI_FOUND)
    add_library(mantissa_mpi MODULE distributed/mpi/mpi_process_group.cpp)
    target_link_libraries(mantissa_mpi PRIVATE mantissa_settings MPI::MPI_C)
    set_target_properties(mantissa_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${MANTISSA_PLUG_IN_FOLDER})
else()
    message(STATUS "The MPI plug-in is left out: it needs MANTISSA_MPI and Open MPI")
endif()

find_package(DNNL REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
mantissa_library(cpu FOLDERS backends/cpu PRECOMPILE ops/backend.h ops/operations.h
    PUBLIC mantissa_ops PRIVATE mantissa_reference DNNL::dnnl OpenMP::OpenMP_CXX)
target_compile_options(mantissa_cpu PRIVATE $<$<CONFIG:Release>:-O3>)

find_package(Qt6 6.2 REQUIRED COMPONENTS Core Gui)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

find_library(LIBCSV csv REQUIRED)

mantissa_library(io FOLDERS io
    PUBLIC mantissa_training
    PRIVATE Qt6::Core HDF5::HDF5 nlohmann_json::nlohmann_json PkgConfig::libzip ZLIB::ZLIB)
mantissa_library(data FOLDERS data PUBLIC mantissa_io PRIVATE Qt6::Gui ${LIBCSV})
mantissa_library(generation FOLDERS generation PUBLIC mantissa_data)
mantissa_library(editing FOLDERS project/editing PUBLIC mantissa_data)
mantissa_library(preview FOLDERS diagnostics/preview PUBLIC mantissa_data)
target_compile_options(mantissa_preview PRIVATE -fopenmp-simd)
mantissa_library(runs FOLDERS runs PUBLIC mantissa_io PRIVATE Qt6::Core SQLite::SQLite3 ZLIB::ZLIB)

# Their loops are tuned file by file, and the size of a unit changes what the compiler inlines.
set_target_properties(mantissa_cpu mantissa_preview PROPERTIES UNITY_BUILD OFF)
