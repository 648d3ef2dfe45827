#include "engine/io/pytorch/state_dict.h"

#include <deque>

#include "engine/io/safetensors.h"
#include "engine/model/modules.h"

namespace mantissa {
namespace {

/// A format that PyTorch lacks is written in float32, which holds its values.
std::string dtypeFor(Format format) {
    return format == kFloat64 ? "F64" : format == kFloat16 ? "F16" : format == kBfloat16 ? "BF16" : "F32";
}

}  // namespace

void requireStateDict(const Project& project, const Variant& /*variant*/) {
    for (const Layer& layer : project.graph.layers) {
        if (layer.className != kModuleClass && layer.className != kInputClass)
            refuse("only a model from PyTorch has a state_dict, and '{}' is a {}. Name an .npz or a .keras file.",
                   layer.name, layer.className);
    }
}

std::vector<std::string> writeStateDict(const Project& project, const OutputFile& file) {
    std::vector<SafetensorsEntry> entries;
    std::deque<Array> empty;
    for (const Layer& layer : project.graph.layers) {
        for (const ModuleWeight& weight : weightsOf(layer)) {
            const auto found = project.weights->find(layer.name + '/' + weight.name);
            if (found == project.weights->end() && elementCount(weight.shape) > 0)
                refuse("the model lacks the weight {} of '{}'.", weight.name, layer.name);
            const Array& array =
                found == project.weights->end() ? empty.emplace_back(Array{weight.shape, {}}) : found->second;
            const std::string dtype =
                weight.isReal() ? dtypeFor(project.variants.front().policies.of(layer.name).variable) : weight.dtype;
            for (const std::string& key : weight.keys) entries.push_back({key, dtype, &array});
        }
    }
    file.stream([&](const WriteBytes& write) { writeSafetensors(entries, write); });
    return {};
}

}  // namespace mantissa
