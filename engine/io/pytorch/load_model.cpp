#include "engine/io/pytorch/load_model.h"

#include "engine/io/pytorch/module_graph.h"
#include "engine/io/pytorch/pt2_archive.h"
#include "engine/model/aten/aten_call.h"
#include "engine/project/losses.h"
#include "engine/project/proposed_losses.h"

namespace mantissa {
namespace {

void refuseUnsupportedOperations(const ExportedProgram& program) {
    std::map<std::string, std::vector<std::string>> modules;
    for (const ExportedOperation& operation : program.operations) {
        if (atenOperations().contains(operation.name)) continue;
        std::vector<std::string>& named = modules[operation.name];
        const std::string path = operation.stack.size() == 1 ? kRootModule : modulePathOf(operation.stack.back());
        if (std::ranges::count(named, path) == 0) named.push_back(path);
    }
    std::vector<std::string> parts;
    parts.reserve(modules.size());
    for (const auto& [name, paths] : modules)
        parts.push_back(
            fmt::format("{}{} in {}", name.find('.') == std::string::npos ? "aten." : "", name, shortList(paths)));
    if (parts.empty()) return;
    const bool isDecomposed = std::ranges::any_of(modules, [](const auto& entry) {
        return entry.first.starts_with("native_") || entry.first.starts_with("_native_") ||
               entry.first.ends_with("_softmax") || entry.first == "convolution";
    });
    refuse("it has {} that Mantissa lacks: {}.{}", counted(std::ssize(parts), "operation"), joined(parts, "; "),
           isDecomposed ? " Export it again without run_decompositions()." : "");
}

/// Rows of data are the first axis of every input. An output that has another first axis is left out.
void requireBatchAxis(ExportedProgram& program) {
    const ExportedTensor& first = program.tensor(program.inputs.front().value);
    for (const auto& [name, value] : program.inputs) {
        const ExportedTensor& input = program.tensor(value);
        if (input.sizes.empty() || input.example.front() != first.example.front() || input.example.front() == 0)
            refuse(
                "its input '{}' is {}, but the first axis of every input must be the batch. Make any other tensor a "
                "buffer of the model.",
                name, describe(input.example));
    }
    std::erase_if(program.outputs, [&](const ExportedProgram::Named& output) {
        const ExportedTensor& tensor = program.tensor(output.value);
        const bool isByRow =
            tensor.sizes.empty() || (tensor.example.front() == first.example.front() &&
                                     (first.sizes.front().isNumber() || !tensor.sizes.front().isNumber()));
        if (!isByRow)
            program.notes.insert(
                fmt::format("The output '{}' is left out, as its first axis is not the batch.", output.name));
        return !isByRow;
    });
    if (program.outputs.empty())
        refuse("none of its outputs is a loss, or has the batch for its first axis. Return one that has.");
}

/// Returns the output that is the model's own loss: the one of that name, or else the first scalar.
std::optional<std::string> findOwnLoss(const ExportedProgram& program) {
    std::optional<std::string> found;
    for (const auto& [name, value] : program.outputs) {
        const ExportedTensor& tensor = program.tensor(value);
        if (name == kOwnLossOutput && !tensor.sizes.empty())
            refuse("its output 'loss' is {}, but must be one number. Return its mean.", describe(tensor.example));
        if (tensor.sizes.empty() && tensor.isReal() && (!found || name == kOwnLossOutput)) found = name;
    }
    return found;
}

/// The archive holds no training settings. These are PyTorch's defaults, with a rate that suits fine-tuning.
TrainingConfig proposedTraining(const Graph& graph) {
    constexpr int64_t kBatchSize = 8;
    return {.optimizer = {"AdamW", {{"learning_rate", 1e-4}, {"epsilon", 1e-8}, {"weight_decay", 0.01}}},
            .batchSize = fixedBatchSizeOf(graph).value_or(kBatchSize)};
}

Project readPyTorchModel(const Path& path) {
    ExportedProgram program = readPt2Archive(path);
    requireBatchAxis(program);
    const std::optional<std::string> ownLoss = findOwnLoss(program);
    canonicalize(program);
    functionalize(program);
    refuseUnsupportedOperations(program);

    auto [graph, weights] = buildModuleGraph(program);
    graph.name = path.stem().string();
    Project project{.title = graph.name,
                    .graph = std::move(graph),
                    .weights = std::make_shared<const Weights>(std::move(weights)),
                    .weightsPath = std::filesystem::absolute(path),
                    .notes = {program.notes.begin(), program.notes.end()}};
    project.training = proposedTraining(project.graph);
    constexpr double kGradScalerInitialScale = 0x1p16;
    const Policy policy = Policy::parse(formatNameOf(program.modelDtype()));
    project.variants = {
        {policy.name(), {.global = policy, .framework = Framework::PyTorch}, {.initial = kGradScalerInitialScale}}};

    const LoweredModel lowered = lowerChecked(project.graph, project.variants.front().policies);
    if (ownLoss) {
        project.training.losses = {{*ownLoss, {kModelLossClass}}};
    } else {
        project.training.losses = proposeLosses(project.graph, lowered);
        project.notes.push_back(describeProposal(project.training.losses));
    }
    return project;
}

}  // namespace

Project loadPyTorchModel(const Path& path) {
    try {
        return readPyTorchModel(path);
    } catch (const std::out_of_range&) {
        refuse("its graph is damaged, as a list in it is too short. Export the model again.");
    }
}

}  // namespace mantissa
