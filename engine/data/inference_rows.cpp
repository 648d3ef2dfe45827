#include "engine/data/inference_rows.h"

#include "engine/data/array_binding.h"
#include "engine/data/dataset.h"
#include "engine/data/images/image_folder.h"
#include "engine/data/synthetic_datasets.h"
#include "engine/data/tables/forecast_windows.h"
#include "engine/data/tables/table_loader.h"
#include "engine/data/text/text_loader.h"

namespace mantissa {
namespace {

using RowIndices = std::span<const int64_t>;
using Notices = std::vector<std::string>;

/// Returns a function that binds an array to the model's single input.
std::function<Batch(Array)> inputBinderFor(const Project& project) {
    const auto model = std::make_shared<const LoweredModel>(lowerChecked(project.graph, {}));
    return [model, graph = project.graph, context = project.data.source()](Array inputs) {
        Arrays arrays;
        arrays["x"] = std::move(inputs);
        Notices unused;
        return within(context, [&] { return bindArrays(std::move(arrays), unused, graph, *model, {}); });
    };
}

InferenceRows rowsOfText(Project project) {
    project.data.validationSplit = 0;
    project.data.validationPath.clear();
    if (project.data.vocabulary && !project.data.generator) project.data.pairs = 0;
    const TextData data = loadText(project, {});
    const auto read = [lazy = data.training](RowIndices rows, Notices&) {
        return NamedBatch{lazy.make(rows), {rows.begin(), rows.end()}};
    };
    return {"row", {{data.training.count, read}}, data.notices, data.graph};
}

InferenceRows rowsOfImages(const Project& project, const Cancelled& cancelled) {
    const Path& top = project.data.path;
    const Shape declared = within(top.string(), [&] { return imageShapeFor(lowerChecked(project.graph, {})); });
    const auto folder = std::make_shared<const ImageFolder>(listEveryImage(top, cancelled));
    const Shape shape = resolveImageShape(declared, medianImageSize(folder->training));
    const auto read = [=, bind = inputBinderFor(project)](RowIndices rows, Notices& notices) {
        requireWithinLimits(withBatch(std::ssize(rows), shape));
        std::vector<Array> images(rows.size());
        std::vector<std::optional<std::string>> errors(rows.size());
        forEachInParallel(rows.size(), [&](size_t i) {
            errors[i] = whyRefused([&] { images[i] = readImage(folder->training[rows[i]].path, shape); });
        });
        std::vector<float> pixels;
        Value::List names;
        for (size_t i = 0; i < rows.size(); ++i) {
            const Path& path = folder->training[rows[i]].path;
            if (const std::optional<std::string>& error = errors[i]) {
                notices.push_back(describeLeftOut(path, *error));
                continue;
            }
            visitValues([&](const auto& values) { pixels.insert(pixels.end(), values.begin(), values.end()); },
                        images[i].values);
            names.emplace_back(path.lexically_relative(top).string());
        }
        return NamedBatch{names.empty() ? Batch{} : bind({withBatch(std::ssize(names), shape), std::move(pixels)}),
                          names};
    };
    return {"file", {{std::ssize(folder->training), read}}, folder->notices};
}

/// Returns a forecast's windows, each named by its last line.
InferenceRows windowsOfTable(const Project& project, const DataSpec& spec,
                             const std::shared_ptr<const EncodedTable>& table) {
    Arrays series;
    const int64_t width = (series["x"] = table->encoder().inputs(table->rows())).shape[1];
    const WindowGenerator generator(project.graph, {}, spec, width);
    const LazyRows windows = generator.windowsOf(std::move(series));
    const auto read = [=](RowIndices rows, Notices&) {
        NamedBatch named{windows.make(rows), {}};
        for (const int64_t row : rows) named.names.emplace_back(table->line(table->rows()[generator.lastStepOf(row)]));
        return named;
    };
    return {"line", {{windows.count, read}}, table->notices()};
}

InferenceRows rowsOfTable(const Project& project) {
    DataSpec spec = project.data;
    Notices notices;
    if (!spec.tablePreprocessing) {
        // With no target to leave out, every column is a feature.
        if (spec.target.empty() && spec.task != DataTask::Forecast) spec.task = DataTask::Reconstruction;
        spec.validationPath.clear();
        spec.tablePreprocessing =
            loadTable(spec, {.input = inputWidth(lowerChecked(project.graph, {}))}).tablePreprocessing;
        std::vector<std::string> names;
        const TablePreprocessing preprocessing = spec.tablePreprocessing.value_or(TablePreprocessing{});
        names.reserve(preprocessing.features.size());
        for (const FeaturePreprocessing& feature : preprocessing.features) names.push_back(feature.name);
        notices.push_back(fmt::format("The model does not say which columns it was trained on, so it is given {}{}",
                                      shortList(names),
                                      spec.standardize ? ", standardised over this table." : ", as they are."));
    }
    InferenceRows opened = within(spec.source(), [&]() -> InferenceRows {
        const auto table = std::make_shared<const EncodedTable>(spec.path, spec, EncodedTable::Use::Inference);
        if (spec.task == DataTask::Forecast) return windowsOfTable(project, spec, table);
        const auto read = [table, bind = inputBinderFor(project)](RowIndices rows, Notices&) {
            NamedBatch named{bind(table->encoder().inputs(rows)), {}};
            for (const int64_t row : rows) named.names.emplace_back(table->line(row));
            return named;
        };
        return {"line", {{std::ssize(table->rows()), read}}, table->notices()};
    });
    opened.notices.insert(opened.notices.begin(), notices.begin(), notices.end());
    return opened;
}

/// Returns the number of rows, which all of the set's arrays must share.
int64_t commonRowCount(const InputSet& set) {
    const auto rowsOf = [](const auto& entry) {
        return entry.second.shape().empty() ? 0 : entry.second.shape().front();
    };
    for (const auto& entry : set.arrays) {
        if (rowsOf(entry) == 0) refuse("'{}' has no rows.", entry.first);
        const auto& first = *set.arrays.begin();
        if (rowsOf(entry) != rowsOf(first))
            refuse("'{}' has {} rows, but '{}' has {}. They must be equal.", entry.first, rowsOf(entry), first.first,
                   rowsOf(first));
    }
    return set.arrays.empty() ? 1 : rowsOf(*set.arrays.begin());  // Reading one says which arrays are missing.
}

/// Binds a batch of named arrays to the model's inputs, and standardises it as the training data was. `context` says
/// where the batch is from, for an error.
using BindArrays = std::function<Batch(Arrays arrays, Notices unread, const std::string& context, Notices& notices)>;

BindArrays arrayBinderFor(const Project& project, const std::shared_ptr<const LoweredModel>& model) {
    return [model, graph = project.graph, data = project.data](Arrays arrays, Notices unread,
                                                               const std::string& context, Notices& notices) {
        Batch batch =
            within(data.source() + context, [&] { return bindArrays(std::move(arrays), unread, graph, *model, {}); });
        const std::optional<std::string> notice = standardizeAsTrained(batch.inputs, data);
        if (notice && std::ranges::count(notices, *notice) == 0) notices.push_back(*notice);
        return batch;
    };
}

/// Returns a set whose rows are named by their index or, given a `name`, as in "x_test[3]".
RowSet rowSetOf(int64_t count, const std::string& name, const Notices& unread,
                const std::function<Arrays(RowIndices)>& take, const BindArrays& bind) {
    const auto read = [=](RowIndices rows, Notices& notices) {
        const std::string context =
            count == std::ssize(rows) ? "" : fmt::format(", in the batch from row {}", rows.front());
        NamedBatch named{bind(take(rows), unread, context, notices), {}};
        for (const int64_t row : rows)
            named.names.push_back(name.empty() ? Value(row) : Value(fmt::format("{}[{}]", name, row)));
        return named;
    };
    return {count, read};
}

InferenceRows rowsOfArrays(const Project& project) {
    const auto model = std::make_shared<const LoweredModel>(lowerChecked(project.graph, {}));
    const BindArrays bind = arrayBinderFor(project, model);
    if (project.data.generator) {
        const auto all = std::make_shared<const Array>(generateDataset(*project.data.generator).at("x"));
        const auto take = [all](RowIndices rows) { return Arrays{{"x", selectRows(*all, rows)}}; };
        return {"row", {rowSetOf(all->rows(), "", {}, take, bind)}};
    }
    std::vector<std::string> inputs(model->inputs.size()), described;
    std::ranges::transform(model->inputs, inputs.begin(), &NamedTensor::name);
    const std::vector<InputSet> sets = openInputSets(project.data, inputs);
    InferenceRows opened{"row"};
    for (const InputSet& set : sets) {
        const int64_t count = within(project.data.source(), [&] { return commonRowCount(set); });
        const auto take = [readers = set.arrays](RowIndices rows) mutable {
            Arrays arrays;
            for (auto& [name, reader] : readers) arrays[name] = reader.next(std::ssize(rows));
            return arrays;
        };
        opened.sets.push_back(rowSetOf(count, sets.size() > 1 ? set.name : "", set.unread, take, bind));
        described.push_back(fmt::format("{} of {}", counted(count, "row"), set.name));
    }
    if (sets.size() > 1) opened.notices.push_back(fmt::format("The answers are for {}.", joined(described, ", then ")));
    return opened;
}

}  // namespace

InferenceRows openForInference(const Project& project, const Cancelled& cancelled) {
    switch (dataKindOf(project.data)) {
        case DataKind::Text: return rowsOfText(project);
        case DataKind::Images: return rowsOfImages(project, cancelled);
        case DataKind::Table: return rowsOfTable(project);
        case DataKind::ArrayFiles: break;
    }
    return rowsOfArrays(project);
}

}  // namespace mantissa
