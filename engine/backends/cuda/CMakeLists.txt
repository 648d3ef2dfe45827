set(MANTISSA_CUDA_TARGETS "arch=compute_90,code=sm_90;arch=compute_75,code=compute_75" CACHE STRING
    "Values of nvcc's -gencode. The PTX serves every card that has no machine code here.")
list(TRANSFORM MANTISSA_CUDA_TARGETS PREPEND -gencode= OUTPUT_VARIABLE targets)

# CMake before 3.25.2 does not know that nvcc has C++20, so its one file has a rule of its own.
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/launch.o)
add_custom_command(OUTPUT ${kernels}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -O2 -lineinfo ${targets}
        --expt-relaxed-constexpr --fmad=false -Xcompiler=-fPIC
        "--Werror=$<IF:$<BOOL:${MANTISSA_WARNINGS_AS_ERRORS}>,all-warnings,cross-execution-space-call>"
        -I${PROJECT_SOURCE_DIR} -MD -MF ${kernels}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/launch.cu -o ${kernels}
    DEPENDS launch.cu
    DEPFILE ${kernels}.d
    COMMENT "Compiling the CUDA kernels"
    VERBATIM)

add_library(mantissa_cuda_calls STATIC cublaslt_gemm.cpp cudnn_convolution.cpp cudnn_rnn.cpp errors_and_handles.cpp)
set_target_properties(mantissa_cuda_calls PROPERTIES UNITY_BUILD OFF)
target_include_directories(mantissa_cuda_calls SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR})
target_link_libraries(mantissa_cuda_calls PUBLIC mantissa_gpu CUDA::cudart CUDA::cublasLt ${CUDNN_LIBRARY})

add_library(mantissa_cuda MODULE cuda_device.cpp ${kernels})
target_link_libraries(mantissa_cuda PRIVATE mantissa_cuda_calls)
target_link_options(mantissa_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(mantissa_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${MANTISSA_PLUG_IN_FOLDER})
