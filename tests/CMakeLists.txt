add_executable(conformance_test conformance_test.cpp)
target_link_libraries(conformance_test PRIVATE mantissa_conformance mantissa_reference)
add_test(NAME conformance.reference COMMAND conformance_test reference)
add_test(NAME conformance.notices_a_sloppy_backend COMMAND conformance_test sloppy)

if(MANTISSA_ENGINE_ONLY)
    return()
endif()

target_link_libraries(conformance_test PRIVATE mantissa_cpu)
target_compile_definitions(conformance_test PRIVATE MANTISSA_HAS_CPU_BACKEND)

# oneDNN settles its instruction set once, so each needs a process of its own.
foreach(instructions ALL AVX2 SSE41)
    foreach(backend cpu cpu-packed)
        add_test(NAME conformance.${backend}.${instructions} COMMAND conformance_test ${backend})
        set_tests_properties(conformance.${backend}.${instructions} PROPERTIES
            ENVIRONMENT ONEDNN_MAX_CPU_ISA=${instructions})
    endforeach()
endforeach()
