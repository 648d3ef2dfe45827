#pragma once

#include "engine/backends/conformance/cases.h"
#include "engine/support/text.h"

namespace mantissa::conformance {

/// The base class that builds conformance cases for one format. begin() starts a case, and in() and out() add its
/// tensors. Cases use odd sizes, so that vector loops have tails, and some sizes large enough to be split between
/// threads.
class CaseWriter {
public:
    CaseWriter(Format format, std::vector<Case>& cases)
        : format_(format), wide_(accumulatorFor(format)), cases_(cases) {}

protected:
    using enum Fill;

    template <class... Args>
    void begin(fmt::format_string<Args...> name, Args&&... args) {
        cases_.push_back({fmt::format(name, std::forward<Args>(args)...)});
    }

    Program& program() { return cases_.back().program; }
    void emit(Operation operation) { program().emit(std::move(operation)); }
    TensorId out(Shape shape, Format format) { return program().add({std::move(shape), format}); }
    TensorId out(Shape shape) { return out(std::move(shape), format_); }
    TensorId in(Shape shape, Fill fill, Format format) { return filled({std::move(shape), format}, fill); }
    TensorId in(Shape shape, Fill fill = Stress) { return in(std::move(shape), fill, format_); }

    TensorId filled(TensorType type, Fill fill) {
        const TensorId id = program().add(std::move(type));
        cases_.back().fills[id] = fill;
        return id;
    }

    TensorId mask(Shape shape) { return filled(TensorType::integers(std::move(shape)), Mask); }

    Format format_;
    Format wide_;

private:
    std::vector<Case>& cases_;
};

void addBasicCases(Format format, std::vector<Case>& cases);
void addPrimitiveCases(Format format, std::vector<Case>& cases);
void addTrainingCases(Format format, std::vector<Case>& cases);
void addSequenceCases(Format format, std::vector<Case>& cases);
void addImageCases(Format format, std::vector<Case>& cases);

}  // namespace mantissa::conformance
