#include "engine/data/data_files.h"

#include "engine/files/array_files.h"
#include "engine/files/project_file.h"

namespace mantissa {
namespace {

/// MNIST's files go about gzipped or not, and with a dash or a dot before "idx". Empty if there is none.
Path findIdx(const Path& folder, const std::string& stem, int rank) {
    for (const char separator : {'-', '.'}) {
        for (const char* const ending : {"", ".gz"}) {
            Path candidate = folder / text(stem, separator, "idx", rank, "-ubyte", ending);
            if (std::error_code ignored; std::filesystem::is_regular_file(candidate, ignored)) return candidate;
        }
    }
    return {};
}

Arrays loadWithLabels(const Path& path) {
    Arrays arrays;
    arrays["x"] = loadArray(path);
    const std::string name = path.filename().string();
    if (const size_t images = name.rfind("images"); images != std::string::npos) {
        const Path labels = findIdx(path.parent_path(), name.substr(0, images) + "labels", 1);
        if (!labels.empty()) arrays["y"] = loadArray(labels);
    }
    return arrays;
}

DataFiles loadFolder(const Path& folder) {
    const Path training = findIdx(folder, "train-images", 3), test = findIdx(folder, "t10k-images", 3);
    if (training.empty()) {
        refuse(folder.string(),
               ": the folder has no train-images-idx3-ubyte. Name a folder laid out as MNIST's is, or an .npz file.");
    }
    return {loadWithLabels(training), test.empty() ? Arrays{} : loadWithLabels(test)};
}

DataFiles loadArchive(const Path& path) {
    DataFiles files;
    for (auto& [name, array] : loadNpz(path)) files.rows[name] = std::move(array);
    // The layout of Keras's own mnist.npz.
    if (!files.rows.contains("x_train") || files.rows.contains("x")) return files;
    for (const std::string name : {"x", "y"}) {
        if (auto found = files.rows.extract(name + "_train")) files.rows[name] = std::move(found.mapped());
        if (auto found = files.rows.extract(name + "_test")) files.heldOut[name] = std::move(found.mapped());
    }
    return files;
}

}  // namespace

DataFiles loadDataFiles(const Path& path) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) return loadFolder(path);
    return extensionOf(path) == ".npz" ? loadArchive(path) : DataFiles{loadWithLabels(path)};
}

}  // namespace mantissa
