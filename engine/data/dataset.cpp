#include "engine/data/dataset.h"

#include <numeric>

#include "engine/data/array_binding.h"
#include "engine/data/array_source.h"
#include "engine/data/images/image_source.h"
#include "engine/data/tables/forecast_windows.h"
#include "engine/data/tables/table_loader.h"
#include "engine/data/text/text_loader.h"
#include "engine/data/validation_split.h"
#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/unicode.h"
#include "engine/model/modules.h"

namespace mantissa {
namespace {

/// A model and its objectives, which turn loaded arrays into checked batches.
struct DatasetBuilder {
    Graph graph;
    std::vector<Objective> objectives;
    DataTask task;
    LoweredModel model = lowerChecked(graph, {});

    LoadedArrays load(const DataSpec& spec) const {
        std::set<std::string> names;
        for (const auto* tensors : {&model.inputs, &model.outputs}) {
            for (const NamedTensor& tensor : *tensors) names.insert(tensor.name);
        }
        return loadSourceArrays(spec, names);
    }

    /// Binds the arrays to the model's inputs and targets. `context` names their source in an error.
    Batch bind(const std::string& context, Arrays arrays, std::vector<std::string>& unused,
               const std::vector<std::string>& classes = {}) const {
        return within(context, [&] {
            if (task == DataTask::Reconstruction && !objectives.empty()) useInputAsTarget(arrays);
            if (!classes.empty() && objectives.size() == 1 && task != DataTask::Reconstruction)
                arrays["y"] = classTargets(std::move(arrays.at("y")), classes, model, objectives.front());
            return bindArrays(std::move(arrays), unused, graph, model, objectives);
        });
    }

    /// Checks a table's widths against the model. The messages speak of features and targets, since the user has given
    /// no arrays.
    void requireTableFits(const LoadedArrays& table) const {
        const int64_t width = table.rows.at("x").shape[1];
        if (model.inputs.size() == 1 && model.dynamicInputs.empty() &&
            elementCount(model.declaredSampleShape(model.inputs[0])) != width)
            refuse("its features give {} for each row, but the input '{}' is {}.", counted(width, "value"),
                   model.inputs[0].name, describeBatched(model.program.shape(model.inputs[0].tensor)));
        if (objectives.size() == 1 && table.rows.contains("y") && table.classes.empty() &&
            outputWidth(model, objectives[0]) != 1)
            refuse("its target is one number, but the output '{}' has {}.", objectives[0].output,
                   outputWidth(model, objectives[0]));
    }

    /// Makes the input its own target, as for an autoencoder.
    void useInputAsTarget(Arrays& arrays) const {
        if (model.inputs.size() != 1 || objectives.size() != 1)
            refuse("reconstruction needs a model with one input and one loss.");
        const std::string& name = model.inputs.front().name;
        const auto input = arrays.find(arrays.contains(name) ? name : "x");
        if (input == arrays.end()) return;
        if (objectives.front().output != input->first) arrays.erase(objectives.front().output);
        arrays["y"] = input->second;
    }
};

Dataset loadTableDataset(DataSpec spec, const DatasetBuilder& builder) {
    const bool oneLoss = builder.objectives.size() == 1,
               classifies = oneLoss && builder.objectives.front().loss.isClassification();
    if (spec.task == DataTask::Auto && oneLoss)
        spec.task = classifies ? DataTask::Classification : DataTask::Regression;
    if (spec.task == DataTask::Regression && classifies)
        refuse("{}: its task is regression, but the loss on '{}' is for classes. Use MeanSquaredError.", spec.source(),
               builder.objectives.front().output);
    LoadedArrays files = loadTable(
        spec, {classifies ? outputWidth(builder.model, builder.objectives.front()) : 0, inputWidth(builder.model)});
    within(spec.source(), [&] { builder.requireTableFits(files); });
    Dataset dataset{builder.bind(spec.path, std::move(files.rows), files.unread, files.classes),
                    {},
                    {},
                    files.notices,
                    files.tablePreprocessing};
    if (!files.heldOut.empty())
        dataset.validation = builder.bind(spec.path, std::move(files.heldOut), files.unread, files.classes);
    dataset.training.sourceRows = std::move(files.lines);
    dataset.validation.sourceRows = std::move(files.heldOutLines);
    return dataset;
}

/// Holds out the last rows, as Keras's validation_split does, or random rows if they are ordered by target. A stateful
/// model always keeps the order.
Dataset splitArrays(const Dataset& whole, double fraction, bool isStateful) {
    const Batch& all = whole.training;
    const int64_t kept = trainingRowCount(all.rows, fraction);
    if (isStateful || !isOrderedByTarget(all, kept))
        return {sliceRows(all, 0, kept), sliceRows(all, kept, all.rows - kept), whole.unused};
    std::vector<int64_t> rows(all.rows);
    std::iota(rows.begin(), rows.end(), 0);
    const RowSplit split = splitAtRandom(std::move(rows), fraction);
    return {selectRows(all, split.training),
            selectRows(all, split.validation),
            whole.unused,
            {"The rows are sorted or grouped by their targets, so the validation split is drawn at random, and is not "
             "the last rows."}};
}

Dataset loadArrayDataset(const DataSpec& spec, const DatasetBuilder& builder) {
    LoadedArrays files = builder.load(spec);
    Dataset dataset{builder.bind(spec.source(), std::move(files.rows), files.unread), {}, files.unread};
    if (spec.validationSplit > 0) return splitArrays(dataset, spec.validationSplit, !builder.model.carried.empty());
    if (!spec.validationPath.empty()) {
        DataSpec other = spec;
        other.path = spec.validationPath;
        other.generator.reset();
        files = builder.load(other);
        dataset.validation = builder.bind(spec.validationPath, std::move(files.rows), files.unread);
    } else if (!files.heldOut.empty()) {
        dataset.validation = builder.bind(spec.source() + ", in its test set", std::move(files.heldOut), files.unread);
    }
    return dataset;
}

OpenedData openImages(const DataSpec& spec, DatasetBuilder builder, const TrainingConfig& training,
                      const Cancelled& cancelled) {
    const Shape declared = within(spec.source(), [&] { return imageShapeFor(builder.model); });
    const ImageFolder folder = listImages(spec, cancelled);
    const Shape shape = resolveImageShape(declared, medianImageSize(folder.training));
    if (folder.classes.empty() && builder.task == DataTask::Auto) builder.task = DataTask::Reconstruction;
    if (!builder.objectives.empty() && builder.task != DataTask::Reconstruction &&
        (folder.classes.empty() || builder.task == DataTask::Regression))
        refuse("{}: images are for classification, with a sub-folder for each class, or for reconstruction.",
               spec.source());

    const ValueRange pixelRange{.lowest = 0, .highest = 255};
    DataRanges ranges{{{builder.model.inputs.front().name, pixelRange}}, {}};
    for (const Objective& objective : builder.objectives) {
        if (builder.task == DataTask::Reconstruction) ranges.targets[objective.output] = pixelRange;
    }
    const auto collate = [context = spec.source(), classes = folder.classes, builder = std::move(builder)](
                             Array pixels, Array labels) {
        Arrays arrays;
        arrays["x"] = std::move(pixels);
        arrays["y"] = std::move(labels);
        std::vector<std::string> unused;
        return builder.bind(context, std::move(arrays), unused, classes);
    };
    // Bind one blank image, so that a mismatch with the model is reported now and not at the first step.
    collate({withBatch(1, shape), std::vector<uint8_t>(elementCount(shape))}, {{1}, std::vector<int32_t>{0}});
    return {std::make_unique<ImageSource>(folder, shape, collate, training),
            ranges,
            folder.notices,
            {},
            {},
            {},
            folder.classes};
}

OpenedData openText(const Project& project, const std::vector<Objective>& objectives) {
    TextData data = loadText(project, objectives);
    std::vector<std::string> characters;
    for (const char32_t character : data.vocabulary.target)
        characters.push_back(character < U' ' ? " " : utf8(std::u32string(1, character)));
    return {
        .source = std::make_unique<LazyBatchSource>(data.training, data.validation, project.training, data.stateful),
        .ranges = {},
        .notices = data.notices,
        .vocabulary = data.vocabulary,
        .graph = data.graph,
        .classes = characters};
}

OpenedData openForecast(const Project& project, const std::vector<Objective>& objectives) {
    const DataSpec& spec = project.data;
    LoadedArrays files = loadTable(spec, {.input = inputWidth(lowerChecked(project.graph, {}))});
    return within(spec.source(), [&]() -> OpenedData {
        const WindowGenerator generator(project.graph, objectives, spec, files.rows.at("x").shape[1]);
        DataRanges ranges{.inputs = {}, .targets = {}, .canStandardize = !spec.standardize};
        ranges.inputs[lowerChecked(project.graph, {}).inputs[0].name] = rangeOfFeatures(files.rows.at("x"));
        for (const Objective& objective : objectives)
            (ranges.targets[objective.output] = rangeOf(files.rows.at("y"))).notFinite = 0;  // Windows skip them.
        return {std::make_unique<LazyBatchSource>(generator.windowsOf(std::move(files.rows)),
                                                  generator.windowsOf(std::move(files.heldOut)), project.training,
                                                  generator.stateful()),
                ranges, files.notices, files.tablePreprocessing};
    });
}

OpenedData openOfAnyKind(const Project& project, const std::vector<Objective>& objectives, const Cancelled& cancelled) {
    const DataSpec& spec = project.data;
    const DataKind kind = dataKindOf(spec);
    const bool mayHaveWeights =
        kind == DataKind::Table ? spec.task != DataTask::Forecast : namesArrayArchive(spec.path);
    if (!spec.sampleWeight.empty() && !mayHaveWeights)
        refuse("{}: sample weights come only from an .npz file, or from a table that is not for a forecast.",
               spec.source());
    if (kind == DataKind::Text) return openText(project, objectives);
    if (kind == DataKind::Table && spec.task == DataTask::Forecast) return openForecast(project, objectives);
    if (kind == DataKind::Images)
        return openImages(spec, {project.graph, objectives, spec.task}, project.training, cancelled);
    Dataset dataset = loadDataset(spec, project.graph, objectives);
    OpenedData opened{nullptr,
                      {.inputs = {}, .targets = {}, .canStandardize = kind == DataKind::Table && !spec.standardize},
                      dataset.notices,
                      dataset.tablePreprocessing};
    for (const auto& [name, array] : dataset.training.inputs) opened.ranges.inputs[name] = rangeOfFeatures(array);
    for (const auto& [name, array] : dataset.training.targets) opened.ranges.targets[name] = rangeOf(array);
    if (dataset.tablePreprocessing) opened.classes = dataset.tablePreprocessing->classes;
    if (!dataset.unused.empty())
        opened.notices.push_back(fmt::format("Not used from {}: {}.", spec.source(), shortList(dataset.unused)));
    opened.source = std::make_unique<ArraySource>(std::move(dataset), project.training);
    return opened;
}

/// Fills each short batch up with its own rows again, for a model that takes only one batch size.
class FullBatches final : public BatchSource {
public:
    FullBatches(std::unique_ptr<BatchSource> source, int64_t rows) : source_(std::move(source)), rows_(rows) {}

    int64_t stepsPerEpoch() const override { return source_->stepsPerEpoch(); }
    Batch training(int64_t step) override { return filledTo(source_->training(step), rows_); }
    int64_t validationBatches() const override { return source_->validationBatches(); }
    Batch validation(int64_t index) const override { return filledTo(source_->validation(index), rows_); }
    std::string describeRow(int64_t row, bool heldOut) const override { return source_->describeRow(row, heldOut); }
    std::vector<std::string> takeNotices() override { return source_->takeNotices(); }

private:
    std::unique_ptr<BatchSource> source_;
    int64_t rows_;
};

/// For trained weights that come without their class names: warns if the data's classes may not be the ones trained on.
std::vector<std::string> classMismatchWarnings(const Project& project, const std::vector<Objective>& objectives,
                                               const OpenedData& opened) {
    if (project.data.hasPreprocessing() || opened.vocabulary || opened.classes.empty() || objectives.size() != 1)
        return {};
    const int64_t units = outputWidth(lowerChecked(project.graph, {}), objectives.front());
    if (units <= std::ssize(opened.classes)) return {};
    return {fmt::format(
        "The model has {} outputs, and does not say what they are called. The data's {} classes take the first: {}.",
        units, opened.classes.size(), shortList(opened.classes))};
}

/// A lookup past the end of a position embedding gives NaN, which would pass for an overflow.
void requireRoomInPositions(BatchSource& source, int64_t positions) {
    if (positions == 0) return;
    for (const Batch& batch : {source.training(1), source.validationBatches() > 0 ? source.validation(0) : Batch{}}) {
        for (const auto& [name, ids] : batch.inputs) {
            if (name.ends_with("input_ids") && ids.shape.back() > positions)
                refuse("'{}' has {} tokens in a row, but the model takes at most {}.", name, ids.shape.back(),
                       positions);
        }
    }
}

}  // namespace

Shape imageShapeFor(const LoweredModel& model) {
    if (model.inputs.size() != 1) refuse("images need a model with one input.");
    const Shape declared = model.declaredSampleShape(model.inputs.front());
    Shape shape = declared;
    if (shape.size() == 2) shape.push_back(1);
    const bool hasColours = shape.size() == 3 && std::ranges::count(Shape{1, 3, 4, kDynamicSize}, shape[2]) > 0;
    if (hasColours && shape[0] * shape[1] <= kMaxPixels) return shape;
    refuse("images need an input of [batch, height, width, 1 or 3 or 4], but '{}' is {}.", model.inputs.front().name,
           describeBatched(withBatch(1, declared)));
}

Dataset loadDataset(const DataSpec& spec, const Graph& graph, const std::vector<Objective>& objectives) {
    const DatasetBuilder builder{graph, objectives, spec.task};
    if (dataKindOf(spec) == DataKind::Table) return loadTableDataset(spec, builder);
    Dataset dataset = loadArrayDataset(spec, builder);
    if (const auto notice = standardizeAsTrained(dataset.training.inputs, spec)) dataset.notices.push_back(*notice);
    standardizeAsTrained(dataset.validation.inputs, spec);
    if (spec.task == DataTask::Reconstruction) {
        for (Batch* const set : {&dataset.training, &dataset.validation}) standardizeAsTrained(set->targets, spec);
    }
    return dataset;
}

OpenedData openData(const Project& project, const std::vector<Objective>& objectives, const Cancelled& cancelled) {
    OpenedData opened = openOfAnyKind(project, objectives, cancelled);
    if (project.tokenizer)
        within(project.data.source(), [&] { requireRoomInPositions(*opened.source, project.tokenizer->maxPositions); });
    if (fixedBatchSizeOf(project.graph))
        opened.source = std::make_unique<FullBatches>(std::move(opened.source), project.training.batchSize);
    if (!project.weights->empty())
        std::ranges::move(classMismatchWarnings(project, objectives, opened), std::back_inserter(opened.notices));
    return opened;
}

}  // namespace mantissa
