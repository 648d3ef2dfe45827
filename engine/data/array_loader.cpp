#include "engine/data/array_loader.h"

#include "engine/data/synthetic_datasets.h"
#include "engine/io/file_formats.h"

namespace mantissa {
namespace {

/// Finds an IDX file, or returns an empty path. MNIST's files are distributed gzipped or not, and with a dash or a dot
/// before "idx".
Path findIdx(const Path& folder, const std::string& stem, int rank) {
    for (const char separator : {'-', '.'}) {
        for (const char* const ending : {"", ".gz"}) {
            Path candidate = folder / fmt::format("{}{}idx{}-ubyte{}", stem, separator, rank, ending);
            if (std::error_code ignored; std::filesystem::is_regular_file(candidate, ignored)) return candidate;
        }
    }
    return {};
}

/// Returns the labels file beside a file of IDX images, or an empty path.
Path findIdxLabels(const Path& path) {
    const std::string name = path.filename().string();
    const size_t images = name.rfind("images");
    return images == std::string::npos ? Path() : findIdx(path.parent_path(), name.substr(0, images) + "labels", 1);
}

/// Returns a folder's files of training and test images, or else the file itself.
std::vector<Path> inputFilesAt(const Path& path) {
    if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) return {path};
    std::vector<Path> files{findIdx(path, "train-images", 3), findIdx(path, "t10k-images", 3)};
    if (files.back().empty()) files.pop_back();
    return files;
}

/// Calls `read`, such as loadArray(). If that fails on a known foreign format, the error names the format.
template <class Read>
auto readInputFile(const Path& path, const Read& read) {
    const bool isWorkbook = hasExtensionOf(FileKind::Workbook, path);
    try {
        return read(path);
    } catch (const InputError&) {
        within(path.string(), [&] {
            refuseIfForeign(path, isWorkbook ? "Save its sheet as \"CSV UTF-8\"."
                                             : "Save a table as .csv or arrays as .npz, or unpack a folder of images.");
        });
        throw;
    }
}

Arrays loadWithLabels(const Path& path) {
    Arrays arrays;
    arrays["x"] = readInputFile(path, loadArray);
    if (const Path labels = findIdxLabels(path); !labels.empty()) arrays["y"] = loadArray(labels);
    return arrays;
}

/// Turns a leading X or Y into lower case.
std::string withLowerCaseXY(std::string name) {
    if (name.starts_with('X') || name.starts_with('Y')) name[0] += 'a' - 'A';
    return name;
}

LoadedArrays loadNpzDataset(const DataSpec& spec, const std::set<std::string>& names) {
    static const std::set<std::string> customary{"x", "y", "x_train", "y_train", "x_val", "y_val", "x_test", "y_test"};
    if (spec.features && spec.features->size() != 1) refuse("{}: choose one array as the input.", spec.path.string());
    const std::string input = spec.features ? spec.features->front() : "";
    LoadedArrays files;
    const auto wanted = [&](const std::string& name) {
        const bool known = names.contains(name) || customary.contains(withLowerCaseXY(name)) || name == input ||
                           name == spec.target || name == spec.sampleWeight || namesSampleWeights(name);
        if (!known) files.unread.push_back(name);
        return known;
    };
    for (auto& [name, array] : loadArrayArchive(spec.path, wanted)) files.rows[name] = std::move(array);

    // scikit-learn's users write X_train and X_test.
    for (const std::string name : {"X", "X_train", "X_val", "X_test", "Y", "Y_train", "Y_val", "Y_test"}) {
        if (names.contains(name) || name == input || name == spec.target || files.rows.contains(withLowerCaseXY(name)))
            continue;
        if (auto found = files.rows.extract(name)) files.rows[withLowerCaseXY(name)] = std::move(found.mapped());
    }
    Arrays chosen;
    for (const auto& [role, name] : {std::pair{"x", input}, {"y", spec.target}, {kSampleWeight, spec.sampleWeight}}) {
        if (name.empty()) continue;
        if (!files.rows.contains(name)) refuse("{}: there is no array '{}'. Choose another.", spec.path.string(), name);
        chosen[role] = files.rows.at(name);
    }
    for (const std::string& name : {input, spec.target, spec.sampleWeight}) files.rows.erase(name);
    for (auto& [role, array] : chosen) files.rows[role] = std::move(array);

    const auto moveTo = [&](Arrays& set, const std::string& name, const std::string& from) {
        if (names.contains(from) || set.contains(name)) return;
        if (auto found = files.rows.extract(from)) set[name] = std::move(found.mapped());
    };
    const std::string heldOut = files.rows.contains("x_val") ? "_val" : "_test";
    for (const std::string name : {"x", "y", kSampleWeight}) {
        moveTo(files.rows, name, name + "_train");
        moveTo(files.heldOut, name, name + heldOut);
    }
    if (files.heldOut.size() == 1 && files.heldOut.erase(kSampleWeight) > 0)
        files.unread.push_back(kSampleWeight + heldOut);
    if (files.heldOut.contains("x") && !files.heldOut.contains("y") && files.rows.contains("y")) {
        files.heldOut.clear();  // Without its targets it can validate nothing.
        files.unread.push_back("x" + heldOut);
    }
    return files;
}

/// Returns the arrays to feed to a model's single input: the training set's, then the validation and test sets'.
std::vector<std::string> inputArraysAmong(const std::vector<std::string>& names, const DataSpec& spec,
                                          const std::string& input) {
    std::vector<std::string> chosen;
    const auto addFirstOf = [&](std::initializer_list<std::string> candidates) {
        const auto* const found = std::ranges::find_first_of(candidates, names);
        if (found != candidates.end() && std::ranges::count(chosen, *found) == 0) chosen.push_back(*found);
    };
    const std::string named = spec.features && !spec.features->empty() ? spec.features->front() : "";
    addFirstOf({named, input, "x", "X", "x_train", "X_train"});
    if (!named.empty() && chosen.empty())
        refuse("{}: there is no array '{}'. Choose another.", spec.path.string(), named);
    addFirstOf({"x_val", "X_val"});
    addFirstOf({"x_test", "X_test"});
    return chosen.empty() && names.size() == 1 ? names : chosen;
}

}  // namespace

bool namesSampleWeights(const std::string& name) {
    const std::string plain = kSampleWeight;
    return name == plain || name.ends_with('_' + plain) || name == plain + "_train" || name == plain + "_val" ||
           name == plain + "_test";
}

bool isIdxFolder(const Path& folder) {
    return !findIdx(folder, "train-images", 3).empty();
}

LoadedArrays loadSourceArrays(const DataSpec& spec, const std::set<std::string>& names) {
    if (spec.task == DataTask::Forecast)
        refuse("{}: a forecast is made from a table, such as a .csv file.", spec.source());
    if (namesArrayArchive(spec.path)) return loadNpzDataset(spec, names);
    if (!spec.target.empty()) refuse("{}: only a table or an .npz file has a target to choose.", spec.source());
    if (spec.generator) return {generateDataset(*spec.generator)};
    const std::vector<Path> files = inputFilesAt(spec.path);
    return {loadWithLabels(files.front()), files.size() > 1 ? loadWithLabels(files.back()) : Arrays{}};
}

std::vector<InputSet> openInputSets(const DataSpec& spec, const std::vector<std::string>& inputs) {
    std::vector<InputSet> sets;
    if (!namesArrayArchive(spec.path)) {
        for (const Path& file : inputFilesAt(spec.path))
            sets.push_back({file.filename().string(),
                            {{"x", readInputFile(file, [](const Path& path) { return ArrayReader(path); })}}});
        return sets;
    }
    const std::vector<std::string> names = arrayNamesIn(spec.path);
    if (inputs.size() == 1) {
        for (const std::string& name : inputArraysAmong(names, spec, inputs[0]))
            sets.push_back({name, {{"x", ArrayReader(spec.path, name)}}});
    }
    if (!sets.empty()) return sets;
    InputSet& set = sets.emplace_back();
    for (const std::string& name : names) {
        if (std::ranges::count(inputs, name) > 0) {
            set.arrays.emplace(name, ArrayReader(spec.path, name));
        } else {
            set.unread.push_back(name);
        }
    }
    return sets;
}

std::vector<Path> arrayFilesAt(const Path& path) {
    std::vector<Path> files;
    for (const Path& inputs : inputFilesAt(path)) {
        files.push_back(inputs);
        if (const Path labels = findIdxLabels(inputs); !labels.empty()) files.push_back(labels);
    }
    return files;
}

}  // namespace mantissa
