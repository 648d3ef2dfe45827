#include "engine/diagnostics/divergence.h"

#include <algorithm>
#include <cmath>

#include "engine/ops/operations.h"

namespace mantissa {
namespace {

struct Squares {
    double differenceSquares = 0, twinSquares = 0;

    void add(const Readable& squaredNorms, size_t variable) {
        std::array<double, 2> squares{};
        squaredNorms.read(variable * kBufferAlignment, std::as_writable_bytes(std::span(squares)));
        differenceSquares += squares[0];
        twinSquares += squares[1];
    }
    double ratio() const { return differenceSquares == 0 ? 0 : std::sqrt(differenceSquares / twinSquares); }
};

}  // namespace

std::shared_ptr<const Readable> DivergenceMeter::distances(Runner& run, Runner& twin) {
    if (!squaredNorms_) squaredNorms_ = backend_.allocate(run.variables().size() * kBufferAlignment);
    std::vector<TensorType> tensors;
    std::vector<std::byte*> addresses;
    std::vector<Operation> operations;
    for (const Variable& variable : run.variables()) {
        if (!variable.trainable) continue;
        for (ModelState* state : {&run.state(), &twin.state()}) {
            addresses.push_back(state->bind(variable.name, tensors.emplace_back(state->type(variable.name))));
        }
        tensors.push_back(TensorType::hostScalars(2));
        addresses.push_back(squaredNorms_->address() + operations.size() * kBufferAlignment);
        operations.emplace_back(Distance{tensors.size() - 3, tensors.size() - 2, tensors.size() - 1});
    }
    if (!distances_ || tensors != tensors_) {
        tensors_ = std::move(tensors);
        distances_ = backend_.compile(tensors_, operations);
    }
    distances_(addresses);
    return squaredNorms_->snapshot(operations.size() * kBufferAlignment);
}

std::function<double()> DivergenceMeter::measure(Runner& run, Runner& twin) {
    return [count = std::ranges::count_if(run.variables(), &Variable::trainable), squaredNorms = distances(run, twin)] {
        Squares all;
        for (int64_t i = 0; i < count; ++i) all.add(*squaredNorms, i);
        return all.ratio();
    };
}

std::map<std::string, double> DivergenceMeter::byLayer(Runner& run, Runner& twin) {
    const std::shared_ptr<const Readable> squaredNorms = distances(run, twin);
    std::map<std::string, Squares> sums;
    for (size_t i = 0; const Variable& variable : run.variables()) {
        if (variable.trainable) sums[variable.layer].add(*squaredNorms, i++);
    }
    std::map<std::string, double> ratios;
    for (const auto& [layer, squares] : sums) ratios[layer] = squares.ratio();
    return ratios;
}

}  // namespace mantissa
