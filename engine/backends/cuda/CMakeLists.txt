find_package(CUDAToolkit 12.1 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_ROOT}/include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDNN_ROOT}/lib)
if(NOT (CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
    message(STATUS "The CUDA plug-in is left out: it needs the CUDA Toolkit 12.1 or later, and cuDNN 9")
    return()
endif()

set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20)
file(CONFIGURE OUTPUT trial.cu CONTENT "#include <optional>\n#include <variant>\n__global__ void kernel() {}\n")
execute_process(COMMAND ${nvcc} -c trial.cu WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    RESULT_VARIABLE failed OUTPUT_VARIABLE printed ERROR_VARIABLE printed)
if(failed)
    message(WARNING "The CUDA plug-in is left out: nvcc does not work with ${CMAKE_CXX_COMPILER}.\n${printed}")
    return()
endif()

set(MANTISSA_CUDA_TARGETS "" CACHE STRING "Values of nvcc's -gencode. By default, every GPU from Turing on.")
set(targets ${MANTISSA_CUDA_TARGETS})
if(NOT targets)
    # A GPU runs the machine code of its own major version. The driver compiles the PTX for any that has none.
    set(targets arch=compute_75,code=sm_75 arch=compute_80,code=compute_80 arch=compute_80,code=sm_80 arch=compute_80,code=sm_90)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
        list(APPEND targets arch=compute_80,code=sm_100 arch=compute_80,code=sm_120)
    endif()
endif()
list(TRANSFORM targets PREPEND -gencode=)

# CMake before 3.25.2 does not know that nvcc has C++20, so its one file has a rule of its own. The PTX is kept for the
# test `cuda_kernels`.
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/launch.o)
add_custom_command(OUTPUT ${kernels}
    COMMAND ${CMAKE_COMMAND} -E rm -rf kept
    COMMAND ${CMAKE_COMMAND} -E make_directory kept
    COMMAND ${nvcc} -O2 ${targets} --threads 0 --keep --keep-dir kept --expt-relaxed-constexpr --fmad=false
        -Xcompiler=-fPIC -Xfatbin=-compress-all -Xptxas=-warn-spills
        "--Werror=$<IF:$<BOOL:${MANTISSA_WARNINGS_AS_ERRORS}>,all-warnings,cross-execution-space-call>"
        -I${PROJECT_SOURCE_DIR} -MD -MF ${kernels}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/launch.cu -o ${kernels}
    COMMAND find kept -type f -not -regex ".*ptx" -delete
    DEPENDS launch.cu
    DEPFILE ${kernels}.d
    COMMENT "Compiling the CUDA kernels"
    VERBATIM)

add_library(mantissa_cuda_calls STATIC cublaslt_gemm.cpp cudnn_convolution.cpp errors_and_handles.cpp nccl_communicator.cpp)
set_target_properties(mantissa_cuda_calls PROPERTIES UNITY_BUILD OFF)
target_include_directories(mantissa_cuda_calls SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR})
target_link_libraries(mantissa_cuda_calls PUBLIC mantissa_gpu CUDA::cudart CUDA::cublasLt ${CUDNN_LIBRARY})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_ROOT}/include)
if(NCCL_INCLUDE_DIR)
    target_include_directories(mantissa_cuda_calls SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
endif()

add_library(mantissa_cuda MODULE cuda_device.cpp ${kernels})
target_link_libraries(mantissa_cuda PRIVATE mantissa_cuda_calls)
target_link_options(mantissa_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(mantissa_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${MANTISSA_PLUG_IN_FOLDER})
