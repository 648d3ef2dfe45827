#include "app/jobs/prediction.h"

#include <cmath>
#include <numeric>

#include "app/jobs/prediction_files.h"
#include "engine/data/fitted_preprocessing.h"
#include "engine/data/inference_rows.h"
#include "engine/diagnostics/skip_cause.h"

namespace mantissa {
namespace {

/// The places of the rows that have a value which is not finite.
std::vector<int64_t> rowsNotFinite(const std::vector<NamedArray>& outputs, int64_t rows) {
    std::vector<int64_t> found;
    for (int64_t row = 0; row < rows; ++row) {
        const auto isFaulty = [&](const NamedArray& output) {
            const int64_t width = output.array.size() / rows;
            return std::visit(
                [&](const auto& values) {
                    return !std::ranges::all_of(std::span(values).subspan(row * width, width),
                                                [](double value) { return std::isfinite(value); });
                },
                output.array.values);
        };
        if (std::ranges::any_of(outputs, isFaulty)) found.push_back(row);
    }
    return found;
}

std::vector<NamedArray> outputsFor(Runner& runner, Mode mode, const Batch& batch, int64_t firstRow) {
    const Runner::Result result = runner.run(mode, batch, {.step = 1, .firstRow = static_cast<double>(firstRow)});
    std::vector<NamedArray> outputs;
    for (const auto& [name, tensor] : result.plan().outputs) outputs.push_back({name, result.read(tensor)});
    return outputs;
}

class Predictor {
public:
    Predictor(const PredictionRequest& request, const InferenceRows& rows, Backend& backend)
        : request_(request),
          rows_(rows),
          arena_(backend),
          runner_({.graph = request.project.graph, .seed = static_cast<uint64_t>(request.project.training.seed)},
                  request.project.variants.front().policies, *request.project.weights, arena_) {}

    void run(const UsePredictions& use, PredictionReport& report) {
        const int64_t batchSize = request_.project.training.batchSize;
        int64_t total = 0, begun = 0;
        for (const RowSet& set : rows_.sets) total += set.count;
        for (const RowSet& set : rows_.sets) {
            runner_.resetInference();
            for (int64_t first = 0; first < set.count; first += batchSize) {
                if (request_.cancelled && request_.cancelled())
                    throw std::runtime_error("predicting was stopped, and nothing was written.");
                if (request_.progress) request_.progress(static_cast<double>(begun) / static_cast<double>(total));
                std::vector<int64_t> places(std::min(batchSize, set.count - first));
                std::iota(places.begin(), places.end(), first);
                begun += std::ssize(places);
                answer(set.read(places, report.notices), use, report);
            }
        }
        if (answered_ == 0) refuse("{}: none of it can be read.", request_.project.data.source());
        report.arithmetic = arena_.backend().info().arithmetic(runner_.layerPolicies()).describe();
        if (faulty_ > 0) report.fault = describeFault();
    }

private:
    void answer(NamedBatch named, const UsePredictions& use, PredictionReport& report) {
        if (named.names.empty()) return;
        const std::vector<NamedArray> outputs = outputsFor(runner_, request_.mode, named.batch, answered_);
        use(named.names, outputs);
        answered_ += named.batch.rows;
        report.outputs.clear();
        for (const auto& [name, array] : outputs)
            report.outputs.emplace_back(name, withBatch(answered_, withoutBatch(array.shape)));
        const std::vector<int64_t> faulty = rowsNotFinite(outputs, named.batch.rows);
        if (faulty_ == 0 && !faulty.empty()) {
            const Value& name = named.names[faulty.front()];
            firstFaulty_ =
                name.is<std::string>() ? name.as<std::string>() : fmt::format("{} {}", rows_.nameKind, name.describe());
            faultyBatch_ = std::move(named.batch);
        }
        faulty_ += std::ssize(faulty);
    }

    std::string describeFault() {
        const std::optional<Cause> cause = findCauseInValidation(runner_, faultyBatch_);
        Task task = runner_.task();
        for (Layer& layer : task.graph.layers) layer.inputDtype.clear();
        Runner inFloat32(task, {}, *request_.project.weights, arena_);
        const bool isFiniteInFloat32 =
            rowsNotFinite(outputsFor(inFloat32, request_.mode, faultyBatch_, 0), faultyBatch_.rows).empty();
        return fmt::format("{} of {}{} not finite under {}. The first is for {}{}. {}", faulty_,
                           counted(answered_, "prediction"), faulty_ == 1 ? " is" : " are",
                           runner_.policies().describe(), firstFaulty_, cause ? ": " + cause->message : "",
                           !isFiniteInFloat32 ? "Precision is not the only fault, as float32 does no better."
                           : cause            ? "In float32 it is finite, so give " + cause->layer + " a wider policy."
                                              : "In float32 it is finite.");
    }

    const PredictionRequest& request_;
    const InferenceRows& rows_;
    Arena arena_;
    Runner runner_;
    int64_t answered_ = 0, faulty_ = 0;
    std::string firstFaulty_;
    Batch faultyBatch_;
};

}  // namespace

void setDataToPredict(Project& project, const DataSpec& source) {
    project.openedFrom = project.inputFiles();
    if (dataKindOf(source) == DataKind::Table && !project.data.empty() && dataKindOf(project.data) == DataKind::Table) {
        within(
            isSameFile(project.data.path, source.path) ? "" : "the project's own table decides how columns are encoded",
            [&] { recoverPreprocessing(project); });
    }
    // replaceData() finds a coding only for other data, since training works out that of its own again.
    if (!project.weights->empty() && isSameFile(project.data.path, source.path))
        whyRefused([&] { recoverPreprocessing(project); });
    replaceData(project, source);
}

PredictionReport predict(PredictionRequest request, Backend& backend) {
    Project& project = request.project;
    const bool isTable = hasExtensionOf(FileKind::PredictionTable, request.out);
    std::ranges::move(project.inputFiles(), std::back_inserter(request.alsoRead));
    const OutputFile file(request.out, isTable ? FileKind::PredictionTable : FileKind::ComputedArrays,
                          request.alsoRead);

    const InferenceRows rows = openForInference(project, request.cancelled);
    if (rows.graph) project.graph = *rows.graph;
    project.optimizerState.reset();  // It plays no part, so it needs no notice.
    PredictionReport report{.notices = projectNotices(project)};
    report.notices.insert(report.notices.end(), rows.notices.begin(), rows.notices.end());
    const std::vector<std::string>& classes =
        project.data.tablePreprocessing ? project.data.tablePreprocessing->classes : project.data.classes;
    if (!isTable && !classes.empty())
        report.notices.push_back(fmt::format("The classes are, in order: {}.", joined(classes)));
    if (project.data.task == DataTask::Reconstruction && project.data.tablePreprocessing && project.data.standardize)
        report.notices.emplace_back("The answers are the features in order, standardised as the model's inputs are.");
    Predictor predictor(request, rows, backend);
    const MakePredictions make = [&](const UsePredictions& use) { predictor.run(use, report); };
    isTable ? writePredictionTable(file, project, rows.nameKind, make) : writePredictionArrays(file, make);
    return report;
}

}  // namespace mantissa
