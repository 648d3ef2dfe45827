add_executable(window_latency window_latency.cpp)
target_link_libraries(window_latency PRIVATE mantissa_window Qt6::Test)
