add_executable(conformance_test engine/backends/conformance_test.cpp)
target_link_libraries(conformance_test PRIVATE mantissa_conformance mantissa_gpu mantissa_reference)
add_test(NAME conformance.reference COMMAND conformance_test reference)
add_test(NAME conformance.notices_a_sloppy_backend COMMAND conformance_test sloppy quick)
foreach(backend cuda gpu-emulator gpu-emulator-bare)
    add_test(NAME conformance.${backend} COMMAND conformance_test ${backend})
endforeach()

add_executable(whole_models_test engine/backends/whole_models_test.cpp)
target_link_libraries(whole_models_test PRIVATE mantissa_gpu mantissa_reference mantissa_workloads)
foreach(backend cuda gpu-emulator)
    add_test(NAME whole_models.${backend} COMMAND whole_models_test ${backend})
endforeach()
set_tests_properties(conformance.cuda whole_models.cuda PROPERTIES SKIP_RETURN_CODE 77)

if(TARGET mantissa_cuda)
    add_dependencies(conformance_test mantissa_cuda)
    add_dependencies(whole_models_test mantissa_cuda)
    add_executable(cuda_calls_test engine/backends/cuda_calls_test.cpp)
    target_link_libraries(cuda_calls_test PRIVATE mantissa_conformance mantissa_cuda_calls)
    add_test(NAME cuda_calls COMMAND cuda_calls_test $<TARGET_FILE:mantissa_cuda>)
    # Loads and stores of 16 bytes, hardware conversions, warp shuffles and tensor cores.
    add_test(NAME cuda_kernels COMMAND sh -c [[for each; do grep -rqE --include=*.ptx "$each" "$0" || exit; done]]
        ${PROJECT_BINARY_DIR}/engine/backends/cuda/kept "ld(.global)?.v4" "st(.global)?.v4" cvt.rn.bf16x2.f32 cvt.rn.f16x2.f32 shfl.sync.bfly mma.sync)
else()
    add_test(NAME cuda_calls COMMAND sh -c "echo 'Skipped: the CUDA plug-in is not built.'; exit 77")
    set_tests_properties(cuda_calls PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(MANTISSA_ENGINE_ONLY)
    return()
endif()

add_executable(simt_test engine/backends/simt/main.cpp engine/backends/simt/fiber_thread.cpp)
target_link_libraries(simt_test PRIVATE mantissa_conformance mantissa_gpu)
add_test(NAME conformance.simt COMMAND simt_test)

target_link_libraries(conformance_test PRIVATE mantissa_cpu)
target_compile_definitions(conformance_test PRIVATE MANTISSA_HAS_CPU_BACKEND)

# oneDNN settles its instruction set once, so each needs a process of its own.
# Without AVX-512, ALL would only repeat AVX2.
file(STRINGS /proc/cpuinfo has_avx512 REGEX " avx512f " LIMIT_COUNT 1)
set(instruction_sets AVX2 SSE41)
if(has_avx512)
    list(APPEND instruction_sets ALL)
endif()
foreach(instructions ${instruction_sets})
    foreach(backend cpu cpu-packed)
        add_test(NAME conformance.${backend}.${instructions} COMMAND conformance_test ${backend})
        set_tests_properties(conformance.${backend}.${instructions} PROPERTIES
            ENVIRONMENT ONEDNN_MAX_CPU_ISA=${instructions})
    endforeach()
endforeach()
foreach(backend cpu gpu-emulator)
    add_test(NAME conformance.${backend}.quick COMMAND conformance_test ${backend} quick)
endforeach()
# The yardstick of the benchmarks.
add_test(NAME conformance.cpu-library COMMAND conformance_test cpu-library quick)

mantissa_library(test_support FOLDERS support EXCLUDE support/window
    PUBLIC mantissa_cpu mantissa_gpu mantissa_reference mantissa_generation mantissa_editing mantissa_lessons Qt6::Test)
target_compile_definitions(mantissa_test_support PUBLIC
    MANTISSA_SOURCE_DIR="${PROJECT_SOURCE_DIR}" MANTISSA_PROGRAM="$<TARGET_FILE:mantissa>")
mantissa_library(window_test_support FOLDERS support/window PUBLIC mantissa_test_support mantissa_window)
target_link_options(mantissa_window_test_support INTERFACE LINKER:--undefined=kQtIsOrdered)
set_target_properties(mantissa_test_support mantissa_window_test_support PROPERTIES AUTOMOC ON)

# Makes one program of every NAME_test.cpp under FOLDERS, and a test NAME for each. See support/suites.h.
function(mantissa_test_program program)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "PRECOMPILE" "FOLDERS;LIBRARIES;ENVIRONMENT")
    list(TRANSFORM ARG_FOLDERS APPEND /*_test.cpp)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARG_FOLDERS})
    list(FILTER sources EXCLUDE REGEX "/(conformance|cuda_calls|whole_models)_test.cpp$")
    add_executable(${program} main.cpp ${sources})
    set_target_properties(${program} PROPERTIES AUTOMOC ON)
    mantissa_group_by_folder(${program} 6 ${sources})
    target_link_libraries(${program} PRIVATE ${ARG_LIBRARIES})
    target_precompile_headers(${program} PRIVATE ${ARG_PRECOMPILE})
    # Tests spend their time in the libraries, so optimising their own code would cost more than it saves.
    target_compile_options(${program} PRIVATE $<$<CONFIG:Release>:-O0>)
    foreach(source ${sources})
        string(REGEX REPLACE ".*/(.*)_test.cpp" "\\1" suite ${source})
        add_test(NAME ${suite} COMMAND ${program} ${suite})
        set_tests_properties(${suite} PROPERTIES ENVIRONMENT "${ARG_ENVIRONMENT}")
    endforeach()
endfunction()

find_package(ZLIB REQUIRED)
mantissa_test_program(engine_tests FOLDERS engine PRECOMPILE support/models.h
    LIBRARIES mantissa_test_support mantissa_conformance mantissa_workloads Qt6::Gui ZLIB::ZLIB)
# This one does spend its time in its own loops, over every value of each format.
set_source_files_properties(engine/numerics/rounding_test.cpp PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
mantissa_test_program(cli_tests FOLDERS app/cli app/lessons PRECOMPILE support/program.h
    LIBRARIES mantissa_test_support)
mantissa_test_program(window_tests FOLDERS app/window PRECOMPILE support/window/window_driver.h
    LIBRARIES mantissa_window_test_support ENVIRONMENT QT_QPA_PLATFORM=offscreen)
# It links only the readers, which keeps a build under the sanitizers short.
mantissa_test_program(fuzz_tests FOLDERS fuzz PRECOMPILE fuzz/mutations.h
    LIBRARIES mantissa_lessons mantissa_editing mantissa_reference Qt6::Gui Qt6::Test)
target_sources(fuzz_tests PRIVATE support/suites.cpp)
target_compile_definitions(fuzz_tests PRIVATE MANTISSA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(instructions AVX512_CORE_BF16 AVX2 SSE41)
    add_test(NAME rounding.${instructions} COMMAND engine_tests rounding theVectorisedCodeEqualsThePlain)
    add_test(NAME kernels.${instructions} COMMAND engine_tests kernels)
    set_tests_properties(rounding.${instructions} kernels.${instructions} PROPERTIES
        ENVIRONMENT ONEDNN_MAX_CPU_ISA=${instructions})
endforeach()
set_tests_properties(public_data_window PROPERTIES SKIP_REGULAR_EXPRESSION "SKIP +: .*Totals: [0-9]+ passed, 0 failed")
# The longest go first, so that no core waits for them at the end.
set_tests_properties(lessons examples explain checkpoint PROPERTIES COST 100)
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
if(has_avx512)
    add_test(NAME oracle.cpu.AVX2 COMMAND ${oracle} --backend cpu)
    set_tests_properties(oracle.cpu.AVX2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endif()

add_test(NAME keras_recorded COMMAND ${MANTISSA_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/keras/check_import.py
    --mantissa $<TARGET_FILE:mantissa>)
add_test(NAME frameworks_recorded COMMAND ${MANTISSA_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/frameworks/differential.py
    --recorded ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/frameworks --mantissa $<TARGET_FILE:mantissa>)
# The tests that need PyTorch or Keras are skipped here. scripts/check-frameworks runs them.
add_test(NAME python COMMAND ${MANTISSA_PYTHON} -B -m pytest --quiet WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(python PROPERTIES ENVIRONMENT MANTISSA=$<TARGET_FILE:mantissa>)
add_test(NAME manual COMMAND ${MANTISSA_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/docs/check_manual.py
    ${PROJECT_BINARY_DIR})

# The quick tier, which `scripts/test --quick` runs, is every test but these. Each of them takes more than about seven
# seconds, or repeats a quick test under another instruction set.
get_directory_property(slow_tests TESTS)
list(FILTER slow_tests INCLUDE REGEX "^(oracle|kernels|rounding|whole_models)\\.|^conformance\\.")
list(FILTER slow_tests EXCLUDE REGEX "\\.quick$|^rounding\\.AVX2$")
set_tests_properties(${slow_tests}
    advisor checkpoint explain gpu replicas rounding text keras_recorded manual python
    command_line examples lessons outputs pytorch
    window data_window diagnostics_window editor_window lesson_window preview_window public_data_window random_edits
    runs_window sequence_window compare_window large_model_window predict_window train_window
    language_model_window
    keras_mutation pytorch_mutation mutation
    PROPERTIES LABELS slow)
add_custom_target(quick_tier)
add_dependencies(quick_tier mantissa conformance_test engine_tests cli_tests window_tests)
if(TARGET cuda_calls_test)
    add_dependencies(quick_tier cuda_calls_test)
endif()
