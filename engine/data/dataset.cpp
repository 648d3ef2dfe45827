#include "engine/data/dataset.h"

#include "engine/data/array_source.h"
#include "engine/data/images/image_source.h"
#include "engine/data/matching.h"
#include "engine/data/tables/forecast.h"
#include "engine/data/tables/table_data.h"
#include "engine/data/text/text_data.h"
#include "engine/files/unicode.h"

namespace mantissa {
namespace {

/// A model, and what it is to learn from some data.
struct Taker {
    Graph graph;
    std::vector<Objective> objectives;
    DataTask task;
    LoweredModel model = lowerSound(graph, {});

    DataFiles load(const DataSpec& spec) const {
        std::set<std::string> names;
        for (const auto* ends : {&model.inputs, &model.outputs}) {
            for (const NamedTensor& end : *ends) names.insert(end.name);
        }
        return loadDataFiles(spec, names);
    }

    Batch take(const std::string& place, Arrays arrays, std::vector<std::string>& unused,
               const std::vector<std::string>& classes = {}) const {
        return within(place, [&] {
            if (task == DataTask::Reconstruction && !objectives.empty()) aimAtInput(arrays);
            if (!classes.empty() && objectives.size() == 1 && task != DataTask::Reconstruction)
                arrays["y"] = classTargets(std::move(arrays.at("y")), classes, model, objectives.front());
            return matchArrays(std::move(arrays), unused, graph, model, objectives);
        });
    }

    /// In a table's own terms, since its user knows of no arrays.
    void requireRoomFor(const DataFiles& table) const {
        const int64_t width = table.rows.at("x").shape[1];
        if (model.inputs.size() == 1 && model.openInputs.empty() &&
            model.program.type(model.inputs[0].tensor).size() != width)
            refuse("its features give ", counted(width, "value"), " for each row, but the input '",
                   model.inputs[0].name, "' is ", describeBatched(model.program.shape(model.inputs[0].tensor)), ".");
        if (objectives.size() == 1 && table.rows.contains("y") && table.classes.empty() &&
            outputWidth(model, objectives[0]) != 1)
            refuse("its target is one number, but the output '", objectives[0].output, "' has ",
                   outputWidth(model, objectives[0]), ".");
    }

    void aimAtInput(Arrays& arrays) const {
        if (model.inputs.size() != 1 || objectives.size() != 1)
            refuse("reconstruction needs a model with one input and one loss.");
        const std::string& name = model.inputs.front().name;
        const auto input = arrays.find(arrays.contains(name) ? name : "x");
        if (input == arrays.end()) return;
        if (objectives.front().output != input->first) arrays.erase(objectives.front().output);
        arrays["y"] = input->second;
    }
};

Dataset takeTable(DataSpec spec, const Taker& taker) {
    const bool oneLoss = taker.objectives.size() == 1,
               classifies = oneLoss && taker.objectives.front().loss.isClassification();
    if (spec.task == DataTask::Auto && oneLoss)
        spec.task = classifies ? DataTask::Classification : DataTask::Regression;
    if (spec.task == DataTask::Regression && classifies)
        refuse(spec.source(), ": its task is regression, but the loss on '", taker.objectives.front().output,
               "' is for classes. Use MeanSquaredError.");
    DataFiles files = loadTable(spec, classifies ? outputWidth(taker.model, taker.objectives.front()) : 0);
    within(spec.source(), [&] { taker.requireRoomFor(files); });
    Dataset dataset{
        taker.take(spec.path, std::move(files.rows), files.unread, files.classes), {}, {}, files.notices, files.coding};
    if (!files.heldOut.empty())
        dataset.validation = taker.take(spec.path, std::move(files.heldOut), files.unread, files.classes);
    dataset.training.sourceRows = std::move(files.lines);
    dataset.validation.sourceRows = std::move(files.heldOutLines);
    return dataset;
}

std::vector<std::string> noticesOfOrder(const Batch& rows) {
    constexpr int64_t kFewestToTell = 20;
    for (const auto& [name, targets] : rows.targets) {
        bool sorted =
            rows.rows >= kFewestToTell && targets.size() == rows.rows && targets.at(0) < targets.at(rows.rows - 1);
        for (int64_t row = 1; sorted && row < rows.rows; ++row) sorted = targets.at(row - 1) <= targets.at(row);
        if (sorted)
            return {
                "The rows are sorted by their targets, and the last are held out, so they are unlike the rest. Shuffle "
                "the file first."};
    }
    return {};
}

Dataset loadArrays(const DataSpec& spec, const Taker& taker) {
    DataFiles files = taker.load(spec);
    Dataset dataset{taker.take(spec.source(), std::move(files.rows), files.unread), {}, files.unread};
    if (spec.validationSplit > 0) {
        const int64_t rows = dataset.training.rows, kept = rowsKept(rows, spec.validationSplit);
        return {sliceRows(dataset.training, 0, kept), sliceRows(dataset.training, kept, rows - kept), dataset.unused,
                noticesOfOrder(dataset.training)};
    }
    if (!spec.validationPath.empty()) {
        DataSpec other = spec;
        other.path = spec.validationPath;
        other.generator.reset();
        files = taker.load(other);
        dataset.validation = taker.take(spec.validationPath, std::move(files.rows), files.unread);
    } else if (!files.heldOut.empty()) {
        dataset.validation = taker.take(spec.source() + ", in its test set", std::move(files.heldOut), files.unread);
    }
    return dataset;
}

OpenedData openImages(const DataSpec& spec, Taker taker, const Recipe& recipe, const Cancelled& cancelled) {
    const Shape declared = within(spec.source(), [&] { return imageShapeFor(taker.model); });
    const ImageFolder folder = listImages(spec, cancelled);
    const Shape shape = settledImageShape(declared, usualSize(folder.training));
    if (folder.classes.empty() && taker.task == DataTask::Auto) taker.task = DataTask::Reconstruction;
    if (!taker.objectives.empty() && taker.task != DataTask::Reconstruction &&
        (folder.classes.empty() || taker.task == DataTask::Regression))
        refuse(spec.source(),
               ": images are for classification, with a sub-folder for each class, or for reconstruction.");

    const ValueRange levels{.lowest = 0, .highest = 255};
    DataRanges ranges{{{taker.model.inputs.front().name, levels}}, {}};
    for (const Objective& objective : taker.objectives) {
        if (taker.task == DataTask::Reconstruction) ranges.targets[objective.output] = levels;
    }
    const auto arrange = [place = spec.source(), classes = folder.classes, taker = std::move(taker)](Array pixels,
                                                                                                     Array labels) {
        Arrays arrays;
        arrays["x"] = std::move(pixels);
        arrays["y"] = std::move(labels);
        std::vector<std::string> unused;
        return taker.take(place, std::move(arrays), unused, classes);
    };
    // A misfit shows now, and not at the first step.
    arrange({withBatch(1, shape), std::vector<uint8_t>(elementCount(shape))}, {{1}, std::vector<int32_t>{0}});
    return {std::make_unique<ImageSource>(folder, shape, arrange, recipe),
            ranges,
            folder.notices,
            {},
            {},
            {},
            folder.classes};
}

OpenedData openText(const Project& project, const std::vector<Objective>& objectives) {
    TextData data = loadText(project, objectives);
    std::vector<std::string> letters;
    for (const char32_t letter : data.vocabulary.target)
        letters.push_back(letter < U' ' ? " " : utf8(std::u32string(1, letter)));
    return {.source = std::make_unique<MadeSource>(data.training, data.validation, project.recipe, data.continued),
            .ranges = {},
            .notices = data.notices,
            .vocabulary = data.vocabulary,
            .graph = data.graph,
            .classes = letters};
}

OpenedData openForecast(const Project& project, const std::vector<Objective>& objectives) {
    const DataSpec& spec = project.data;
    DataFiles files = loadTable(spec);
    return within(spec.source(), [&]() -> OpenedData {
        const Forecaster forecaster(project.graph, objectives, spec, files.rows.at("x").shape[1]);
        DataRanges ranges{.inputs = {}, .targets = {}, .canStandardize = !spec.standardize};
        ranges.inputs[lowerSound(project.graph, {}).inputs[0].name] = rangeOfFeatures(files.rows.at("x"));
        for (const Objective& objective : objectives)
            (ranges.targets[objective.output] = rangeOf(files.rows.at("y"))).notFinite = 0;  // No window has those.
        return {std::make_unique<MadeSource>(forecaster.windowsOf(std::move(files.rows)),
                                             forecaster.windowsOf(std::move(files.heldOut)), project.recipe,
                                             forecaster.continued()),
                ranges, files.notices, files.coding};
    });
}

}  // namespace

Shape imageShapeFor(const LoweredModel& model) {
    if (model.inputs.size() != 1) refuse("images need a model with one input.");
    const Shape declared = model.declaredSample(model.inputs.front());
    Shape shape = declared;
    if (shape.size() == 2) shape.push_back(1);
    const bool hasColours = shape.size() == 3 && std::ranges::count(Shape{1, 3, 4, kOpenSize}, shape[2]) > 0;
    if (hasColours && shape[0] * shape[1] <= kMaxPixels) return shape;
    refuse("images need an input of [batch, height, width, 1 or 3 or 4], but '", model.inputs.front().name, "' is ",
           describeBatched(withBatch(1, declared)), ".");
}

Dataset loadDataset(const DataSpec& spec, const Graph& graph, const std::vector<Objective>& objectives) {
    const Taker taker{graph, objectives, spec.task};
    return kindOf(spec) == DataKind::Table ? takeTable(spec, taker) : loadArrays(spec, taker);
}

OpenedData openData(const Project& project, const std::vector<Objective>& objectives, const Cancelled& cancelled) {
    const DataSpec& spec = project.data;
    const DataKind kind = kindOf(spec);
    if (kind == DataKind::Text) return openText(project, objectives);
    if (kind == DataKind::Table && spec.task == DataTask::Forecast) return openForecast(project, objectives);
    if (kind == DataKind::Images)
        return openImages(spec, {project.graph, objectives, spec.task}, project.recipe, cancelled);
    Dataset dataset = loadDataset(spec, project.graph, objectives);
    OpenedData opened{nullptr,
                      {.inputs = {}, .targets = {}, .canStandardize = kind == DataKind::Table && !spec.standardize},
                      dataset.notices,
                      dataset.coding};
    for (const auto& [name, array] : dataset.training.inputs) opened.ranges.inputs[name] = rangeOfFeatures(array);
    for (const auto& [name, array] : dataset.training.targets) opened.ranges.targets[name] = rangeOf(array);
    if (dataset.coding) opened.classes = dataset.coding->classes;
    if (!dataset.unused.empty())
        opened.notices.push_back(text("Not used from ", spec.source(), ": ", someOf(dataset.unused), "."));
    opened.source = std::make_unique<ArraySource>(std::move(dataset), project.recipe);
    return opened;
}

Inputs loadInputs(const Project& project, const DataSpec& trainedOn) {
    const DataSpec& spec = project.data;
    const Taker taker{project.graph, {}, DataTask::Auto};
    DataFiles files;
    switch (kindOf(spec)) {
        case DataKind::Text: {
            Project whole = project;
            whole.data.validationSplit = 0;
            whole.data.validationPath.clear();
            const TextData data = loadText(whole, {});
            return {data.training.all(), data.notices, data.graph};
        }
        case DataKind::Images: {
            const OpenedData images = openImages({spec.path}, taker, {.batchSize = kMaxCount, .shuffle = false}, {});
            if (images.source->validationBatches() > 0)
                refuse(spec.source(), ": it holds both training and test images. Name one set's folder.");
            Inputs inputs{images.source->training(1), images.notices};
            for (std::string& notice : images.source->takeNotices()) inputs.notices.push_back(std::move(notice));
            return inputs;
        }
        case DataKind::Table: {
            DataSpec own = spec;
            if (own.target.empty() && own.task != DataTask::Forecast)
                own.task = DataTask::Reconstruction;  // Every column is a feature.
            DataSpec trained = kindOf(trainedOn) == DataKind::Table ? trainedOn : own;
            if (spec.decimal != DecimalMark::Auto) trained.decimal = spec.decimal;
            files = loadTableInputs(spec.path, trained);
            if (trained.task != DataTask::Forecast) break;
            return within(spec.source(), [&]() -> Inputs {
                const Forecaster forecaster(project.graph, {}, trained, files.rows.at("x").shape[1]);
                return {forecaster.windowsOf(std::move(files.rows)).all(), files.notices};
            });
        }
        case DataKind::ArrayFiles:
            files = taker.load(spec);
            if (!files.heldOut.empty())
                refuse(spec.source(), ": it holds both training and test rows. Name a file with one set.");
    }
    return {taker.take(spec.source(), std::move(files.rows), files.unread), files.notices};
}

}  // namespace mantissa
