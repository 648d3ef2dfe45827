#include "app/jobs/prediction.h"

#include <QTemporaryDir>
#include <cmath>
#include <fstream>
#include <numeric>

#include "app/jobs/prediction_files.h"
#include "engine/data/fitted_preprocessing.h"
#include "engine/data/inference_rows.h"
#include "engine/diagnostics/skip_cause.h"
#include "engine/io/array_files.h"
#include "engine/model/modules.h"

namespace mantissa {
namespace {

/// Returns the indices of the rows in which some output holds NaN or infinity.
std::vector<int64_t> findNonFiniteRows(const std::vector<NamedArray>& outputs, int64_t rows) {
    std::vector<int64_t> found;
    for (int64_t row = 0; row < rows; ++row) {
        const auto hasNonFinite = [&](const NamedArray& output) {
            const int64_t width = output.array.size() / rows;
            return visitValues(
                [&](const auto& values) {
                    return !std::ranges::all_of(std::span(values).subspan(row * width, width),
                                                [](double value) { return std::isfinite(value); });
                },
                output.array.values);
        };
        if (std::ranges::any_of(outputs, hasNonFinite)) found.push_back(row);
    }
    return found;
}

std::vector<NamedArray> predictBatch(Runner& runner, Mode mode, const Batch& batch, int64_t firstRow) {
    const int64_t rows = fixedBatchSizeOf(runner.task().graph).value_or(0);
    const Runner::Result result = runner.run(mode, rows > batch.rows ? filledTo(batch, rows) : batch,
                                             {.step = 1, .firstRow = static_cast<double>(firstRow)});
    std::vector<NamedArray> outputs;
    for (const auto& [name, tensor] : result.plan().outputs)
        outputs.push_back({name, result.readRows(tensor, batch.rows)});
    return outputs;
}

/// Runs inference over all the rows a batch at a time, and keeps the first batch whose outputs are not finite.
class Predictor {
public:
    Predictor(const PredictionRequest& request, const InferenceRows& rows, Backend& backend)
        : request_(request),
          rows_(rows),
          arena_(backend),
          runner_({.graph = request.project.graph, .seed = static_cast<uint64_t>(request.project.training.seed)},
                  request.project.variants.front().policies, *request.project.weights, arena_) {}

    void run(const PredictionSink& sink, PredictionReport& report) {
        const int64_t batchSize =
            fixedBatchSizeOf(request_.project.graph).value_or(request_.project.training.batchSize);
        int64_t total = 0, rowsStarted = 0;
        for (const RowSet& set : rows_.sets) total += set.count;
        for (const RowSet& set : rows_.sets) {
            runner_.resetInference();
            for (int64_t first = 0; first < set.count; first += batchSize) {
                if (request_.cancelled && request_.cancelled())
                    throw std::runtime_error("predicting was stopped, and nothing was written.");
                if (request_.progress) request_.progress(static_cast<double>(rowsStarted) / static_cast<double>(total));
                std::vector<int64_t> indices(std::min(batchSize, set.count - first));
                std::iota(indices.begin(), indices.end(), first);
                rowsStarted += std::ssize(indices);
                processBatch(set.read(indices, report.notices), sink, report);
            }
        }
        if (rowsPredicted_ == 0) refuse("{}: none of it can be read.", request_.project.data.source());
        report.arithmetic = arena_.backend().info().arithmetic(runner_.layerPolicies()).describe();
        if (nonFiniteCount_ > 0) report.nonFiniteMessage = describeNonFinite();
    }

private:
    void processBatch(NamedBatch named, const PredictionSink& sink, PredictionReport& report) {
        if (named.names.empty()) return;
        const std::vector<NamedArray> outputs = predictBatch(runner_, request_.mode, named.batch, rowsPredicted_);
        sink(named.names, outputs);
        rowsPredicted_ += named.batch.rows;
        report.outputs.clear();
        for (const auto& [name, array] : outputs)
            report.outputs.emplace_back(name, withBatch(rowsPredicted_, withoutBatch(array.shape)));
        const std::vector<int64_t> nonFinite = findNonFiniteRows(outputs, named.batch.rows);
        if (nonFiniteCount_ == 0 && !nonFinite.empty()) {
            const Value& name = named.names[nonFinite.front()];
            firstNonFiniteRow_ =
                name.is<std::string>() ? name.as<std::string>() : fmt::format("{} {}", rows_.nameKind, name.describe());
            firstNonFiniteBatch_ = std::move(named.batch);
        }
        nonFiniteCount_ += std::ssize(nonFinite);
    }

    std::string describeNonFinite() {
        const std::optional<Cause> cause = findCauseInValidation(
            runner_, filledTo(firstNonFiniteBatch_, fixedBatchSizeOf(runner_.task().graph).value_or(0)));
        Task task = runner_.task();
        for (Layer& layer : task.graph.layers) layer.inputDtype.clear();
        Runner inFloat32(task, {.global = {}, .framework = runner_.policies().framework}, *request_.project.weights,
                         arena_);
        const bool isFiniteInFloat32 =
            findNonFiniteRows(predictBatch(inFloat32, request_.mode, firstNonFiniteBatch_, 0),
                              firstNonFiniteBatch_.rows)
                .empty();
        return fmt::format("{} of {}{} not finite under {}. The first is for {}{}. {}", nonFiniteCount_,
                           counted(rowsPredicted_, "prediction"), nonFiniteCount_ == 1 ? " is" : " are",
                           runner_.policies().describe(), firstNonFiniteRow_, cause ? ": " + cause->message : "",
                           !isFiniteInFloat32 ? "Precision is not the only fault, as float32 does no better."
                           : cause            ? "In float32 it is finite, so give " + cause->layer + " a wider policy."
                                              : "In float32 it is finite.");
    }

    const PredictionRequest& request_;
    const InferenceRows& rows_;
    Arena arena_;
    Runner runner_;
    int64_t rowsPredicted_ = 0, nonFiniteCount_ = 0;
    std::string firstNonFiniteRow_;
    Batch firstNonFiniteBatch_;
};

/// Whether the data lacks an input of a model that computes its own loss.
bool lacksLabels(const Project& project) {
    if (!hasOwnLoss(project.graph)) return false;
    const std::vector<std::string> names =
        namesArrayArchive(project.data.path) ? arrayNamesIn(project.data.path) : std::vector<std::string>{};
    return std::ranges::any_of(project.graph.layers, [&](const Layer& layer) {
        return layer.className == kInputClass && std::ranges::count(names, layer.name) == 0;
    });
}

/// Writes the input into the folder as a data source of one row, and returns that source's path.
Path writeAsData(const TrialInput& input, const Path& folder) {
    if (const Path* const picture = std::get_if<Path>(&input)) {
        std::filesystem::copy_file(*picture, folder / picture->filename());
        return folder;
    }
    const auto quoted = [](const std::string& cell) {
        return '"' + QString::fromStdString(cell).replace('"', R"("")").toStdString() + '"';
    };
    std::vector<std::string> headings, cells;
    for (const auto& [column, cell] : std::get<0>(input)) {
        headings.push_back(quoted(column));
        cells.push_back(quoted(cell));
    }
    const Path table = folder / "row.csv";
    std::ofstream(table) << joined(headings, ",") << '\n' << joined(cells, ",") << '\n';
    return table;
}

}  // namespace

std::string predictOne(Project project, const TrialInput& input, Backend& backend) {
    const QTemporaryDir temporary;
    if (!temporary.isValid()) refuse("no temporary folder can be made: {}.", temporary.errorString().toStdString());
    const std::string folder = temporary.path().toStdString();
    std::string answer;
    const std::optional<std::string> error = whyRefused([&] {
        setDataToPredict(project, {writeAsData(input, folder)});
        const InferenceRows rows = openForInference(project);
        const PredictionRequest request{project, {}};
        PredictionReport report;
        Predictor(request, rows, backend)
            .run([&](const Value::List&, const auto& outputs) { answer = describeAnswer(project, outputs); }, report);
    });
    if (!error) return answer;
    // The temporary file's name would mean nothing to the user.
    refuse("{}", error->starts_with(folder) ? error->substr(error->find(": ") + 2) : *error);
}

void setDataToPredict(Project& project, const DataSpec& source) {
    project.openedFrom = project.inputFiles();
    if (dataKindOf(source) == DataKind::Table && !project.data.empty() && dataKindOf(project.data) == DataKind::Table) {
        within(
            isSameFile(project.data.path, source.path) ? "" : "the project's own table decides how columns are encoded",
            [&] { recoverPreprocessing(project); });
    }
    // replaceData() recovers the preprocessing only if the data is different, since training on the same data refits
    // it.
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

    // A table has a column for each number of an answer, and a model's own loss needs its labels.
    if (isTable || lacksLabels(project)) project.graph = withoutOwnLoss(std::move(project.graph));
    const InferenceRows rows = openForInference(project, request.cancelled);
    if (rows.graph) project.graph = *rows.graph;
    project.optimizerState.reset();  // Inference does not use it, so give no notice about it.
    PredictionReport report{.notices = projectNotices(project)};
    report.notices.insert(report.notices.end(), rows.notices.begin(), rows.notices.end());
    const std::vector<std::string>& classes =
        project.data.tablePreprocessing ? project.data.tablePreprocessing->classes : project.data.classes;
    if (!isTable && !classes.empty())
        report.notices.push_back(fmt::format("The classes are, in order: {}.", joined(classes)));
    if (project.data.task == DataTask::Reconstruction && project.data.tablePreprocessing && project.data.standardize)
        report.notices.emplace_back("The answers are the features in order, standardised as the model's inputs are.");
    Predictor predictor(request, rows, backend);
    const PredictionLoop predictAll = [&](const PredictionSink& sink) { predictor.run(sink, report); };
    isTable ? writePredictionTable(file, project, rows.nameKind, predictAll) : writePredictionArrays(file, predictAll);
    return report;
}

}  // namespace mantissa
