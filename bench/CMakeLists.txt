add_library(mantissa_workloads STATIC workloads.cpp)
target_link_libraries(mantissa_workloads PUBLIC mantissa_training)

add_executable(step_time step_time.cpp)
target_link_libraries(step_time PRIVATE mantissa_gpu mantissa_reference mantissa_workloads)

if(MANTISSA_ENGINE_ONLY)
    return()
endif()

target_link_libraries(step_time PRIVATE mantissa_cpu)
target_compile_definitions(step_time PRIVATE MANTISSA_HAS_CPU_BACKEND)

add_executable(gemm_peak gemm_peak.cpp)
target_link_libraries(gemm_peak PRIVATE mantissa_cpu)

foreach(bench window_latency edit_latency large_model_latency preview_latency long_run)
    add_executable(${bench} ${bench}.cpp)
    target_link_libraries(${bench} PRIVATE mantissa_window Qt6::Test)
endforeach()
