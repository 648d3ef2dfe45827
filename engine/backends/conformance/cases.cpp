#include "engine/backends/conformance/cases.h"

#include "engine/backends/conformance/case_writer.h"

namespace mantissa::conformance {

std::vector<Case> cases(Format format) {
    std::vector<Case> all;
    addBasicCases(format, all);
    addPrimitiveCases(format, all);
    addTrainingCases(format, all);
    addSequenceCases(format, all);
    addImageCases(format, all);
    return all;
}

}  // namespace mantissa::conformance
