#include "app/jobs/prediction.h"

#include "engine/data/dataset.h"
#include "engine/training/runner.h"

namespace mantissa {
namespace {

void appendRows(Array& whole, const Array& more) {
    whole.shape[0] += more.rows();
    std::visit([&]<class Values>(
                   Values& values) { std::ranges::copy(std::get<Values>(more.values), std::back_inserter(values)); },
               whole.values);
}

}  // namespace

std::vector<NamedArray> predict(const Project& project, const Policies& policies, const Batch& inputs, Backend& backend,
                                Mode mode) {
    Arena arena(backend);
    Runner runner({.graph = project.graph, .seed = static_cast<uint64_t>(project.recipe.seed)}, policies,
                  *project.weights, arena);
    std::vector<NamedArray> outputs;
    for (int64_t first = 0; first < inputs.rows; first += project.recipe.batchSize) {
        const Controls controls{.step = 1, .firstRow = static_cast<double>(first)};
        const Runner::Result result = runner.run(mode, sliceRows(inputs, first, project.recipe.batchSize), controls);
        for (size_t i = 0; const auto& [name, tensor] : result.plan().outputs) {
            if (first == 0) {
                outputs.push_back({name, result.read(tensor)});
            } else {
                appendRows(outputs[i++].array, result.read(tensor));
            }
        }
    }
    return outputs;
}

}  // namespace mantissa
