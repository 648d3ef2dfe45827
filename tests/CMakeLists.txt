add_executable(conformance_test conformance_test.cpp)
target_link_libraries(conformance_test PRIVATE mantissa_conformance mantissa_gpu mantissa_reference)
add_test(NAME conformance.reference COMMAND conformance_test reference)
add_test(NAME conformance.notices_a_sloppy_backend COMMAND conformance_test sloppy)
foreach(backend cuda gpu-emulator gpu-emulator-bare)
    add_test(NAME conformance.${backend} COMMAND conformance_test ${backend})
endforeach()
set_tests_properties(conformance.cuda PROPERTIES SKIP_RETURN_CODE 77)

if(TARGET mantissa_cuda)
    add_dependencies(conformance_test mantissa_cuda)
    add_executable(cuda_calls_test cuda_calls_test.cpp)
    target_link_libraries(cuda_calls_test PRIVATE mantissa_conformance mantissa_cuda_calls)
    add_test(NAME cuda_calls COMMAND cuda_calls_test $<TARGET_FILE:mantissa_cuda>)
else()
    add_test(NAME cuda_calls COMMAND sh -c "echo 'Skipped: the CUDA plug-in is not built.'; exit 77")
    set_tests_properties(cuda_calls PROPERTIES SKIP_RETURN_CODE 77)
endif()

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
# The yardstick of the benchmarks.
add_test(NAME conformance.cpu-library COMMAND conformance_test cpu-library quick)

mantissa_library(test_support support
    PUBLIC mantissa_analysis mantissa_cpu mantissa_gpu mantissa_reference mantissa_decoding mantissa_editing
        mantissa_lessons Qt6::Test)
target_compile_definitions(mantissa_test_support PUBLIC
    MANTISSA_SOURCE_DIR="${PROJECT_SOURCE_DIR}" MANTISSA_PROGRAM="$<TARGET_FILE:mantissa>")

set_target_properties(mantissa_test_support PROPERTIES AUTOMOC ON)

mantissa_library(test_driver driver PUBLIC mantissa_test_support mantissa_window)
set_target_properties(mantissa_test_driver PROPERTIES AUTOMOC ON)
target_link_options(mantissa_test_driver INTERFACE LINKER:--undefined=kQtIsOrdered)

# Each test is one file, which shares a precompiled header with the others.
set(CMAKE_UNITY_BUILD OFF)
set(window_subjects window editor_window data_window sequence_window preview_window insight_window runs_window
    lesson_window help_window keras random_edits)
foreach(subject numerics rounding kernels gradient model policy pitfalls sequence vision preview training experiment gpu data tables text images
        hazards probes explain compare project store store_disks backup replicas export
        outputs continuity predict command_line examples lessons ${window_subjects})
    add_executable(${subject}_test ${subject}_test.cpp)
    set_target_properties(${subject}_test PROPERTIES AUTOMOC ON)
    target_link_libraries(${subject}_test PRIVATE mantissa_test_support)
    target_compile_options(${subject}_test PRIVATE $<$<CONFIG:Release>:-O1>)
    add_test(NAME ${subject} COMMAND ${subject}_test)
    # A precompiled header can be shared only by tests that link the same parts of Qt.
    if(subject STREQUAL numerics)
        target_precompile_headers(numerics_test PRIVATE support/models.h)
    elseif(subject STREQUAL window)
        target_precompile_headers(window_test PRIVATE driver/window_driver.h)
    elseif(subject IN_LIST window_subjects)
        target_precompile_headers(${subject}_test REUSE_FROM window_test)
    elseif(NOT subject MATCHES "^(images|preview)$")
        target_precompile_headers(${subject}_test REUSE_FROM numerics_test)
    endif()
endforeach()
foreach(instructions AVX512_CORE_BF16 AVX2 SSE41)
    add_test(NAME rounding.${instructions} COMMAND rounding_test theVectorisedCodeEqualsThePlain)
    add_test(NAME kernels.${instructions} COMMAND kernels_test)
    set_tests_properties(rounding.${instructions} kernels.${instructions} PROPERTIES
        ENVIRONMENT ONEDNN_MAX_CPU_ISA=${instructions})
endforeach()
target_link_libraries(gpu_test PRIVATE mantissa_conformance)
find_package(ZLIB REQUIRED)
target_link_libraries(data_test PRIVATE ZLIB::ZLIB)
foreach(subject images preview)
    target_link_libraries(${subject}_test PRIVATE Qt6::Gui)
endforeach()
foreach(subject ${window_subjects})
    target_link_libraries(${subject}_test PRIVATE mantissa_test_driver)
    set_tests_properties(${subject} PROPERTIES ENVIRONMENT QT_QPA_PLATFORM=offscreen RUN_SERIAL ON)
endforeach()
set_tests_properties(data_window PROPERTIES SKIP_REGULAR_EXPRESSION "SKIP +: .*Totals: [0-9]+ passed, 0 failed")
# The longest go first, so that no core waits for them at the end.
set_tests_properties(lessons examples explain backup PROPERTIES COST 100)
set_tests_properties(examples PROPERTIES SKIP_REGULAR_EXPRESSION "SKIP +: ExamplesTest::initTestCase")

# The system's Python comes first, as that is the one for which the system's numpy is installed.
find_program(MANTISSA_PYTHON python3 HINTS /usr/bin REQUIRED)
set(oracle ${MANTISSA_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/oracle/check.py --mantissa $<TARGET_FILE:mantissa>
    core precision sequence vision)
add_test(NAME oracle.reference COMMAND ${oracle} --backend reference)
add_test(NAME oracle.gpu-emulator COMMAND ${oracle} --backend gpu-emulator)
add_test(NAME oracle.cuda COMMAND sh -c [[ "$0" devices --backend cuda || exit 77; "$@" --backend cuda ]]
    $<TARGET_FILE:mantissa> ${oracle})
set_tests_properties(oracle.cuda PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME oracle.cpu COMMAND ${oracle} --backend cpu)
add_test(NAME oracle.cpu.AVX2 COMMAND ${oracle} --backend cpu)
set_tests_properties(oracle.cpu.AVX2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)

# These two link only what they read, which keeps a build under the sanitizers short.
add_executable(mutation_test mutation_test.cpp)
target_link_libraries(mutation_test PRIVATE mantissa_lessons mantissa_reference Qt6::Gui Qt6::Test)
target_compile_definitions(mutation_test PRIVATE MANTISSA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_executable(keras_mutation_test keras_mutation_test.cpp)
target_link_libraries(keras_mutation_test PRIVATE mantissa_files Qt6::Test)
target_compile_definitions(keras_mutation_test PRIVATE MANTISSA_KERAS_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/data/keras")
foreach(subject mutation keras_mutation)
    set_target_properties(${subject}_test PROPERTIES AUTOMOC ON)
    target_compile_options(${subject}_test PRIVATE $<$<CONFIG:Release>:-O1>)
    add_test(NAME ${subject} COMMAND ${subject}_test)
endforeach()
add_test(NAME keras_recorded COMMAND ${MANTISSA_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/keras/check_import.py
    --mantissa $<TARGET_FILE:mantissa>)
add_test(NAME manual COMMAND ${MANTISSA_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_manual.py ${PROJECT_BINARY_DIR})
