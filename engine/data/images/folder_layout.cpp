#include "engine/data/images/folder_layout.h"

#include <algorithm>

#include "engine/data/tables/column_guesses.h"
#include "engine/model/config_schema.h"

namespace mantissa {
namespace {

/// The names of held-out splits, with the most preferred for validation first.
constexpr std::array kHeldOutNames{"val",        "valid",   "validation", "dev",  "development", "eval",
                                   "evaluation", "holdout", "heldout",    "test", "testing"};

/// Returns the folder's direct sub-folders, sorted.
std::vector<Path> subfolders(const Path& folder) {
    std::vector<Path> folders;
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
        if (std::error_code ignored; entry.is_directory(ignored) && !isSystemFile(entry.path()))
            folders.push_back(entry.path());
    }
    std::ranges::sort(folders);
    return folders;
}

/// Descends through folders that only wrap the one with the classes, as unpacking an archive often leaves them.
Path skipWrapperFolders(Path folder) {
    constexpr int kMaxDepth = 4;
    for (int depth = 0; depth < kMaxDepth; ++depth) {
        const std::vector<Path> inside = subfolders(folder);
        if (inside.size() != 1 || subfolders(inside[0]).empty()) break;
        folder = inside[0];
    }
    return folder;
}

std::vector<Path> classNamesIn(const Path& folder) {
    std::vector<Path> names = subfolders(skipWrapperFolders(folder));
    for (Path& name : names) name = name.filename();
    return names;
}

/// Whether the folder is named for `split`: by its whole name apart from digits, as in "test1", or by one word, as in
/// "seg_train", if it has sub-folders.
bool isNamedForSplit(const Path& folder, const std::string& split) {
    const std::vector<std::string> words = splitNameIntoWords(folder.filename().string());
    const bool isNamed = std::ranges::count(words, split) + std::ranges::count(words, split + "set") > 0;
    return isNamed && (words.size() == 1 || !subfolders(folder).empty());
}

bool isHeldOutFolder(const Path& folder) {
    return std::ranges::any_of(kHeldOutNames, [&](const char* name) { return isNamedForSplit(folder, name); });
}

/// Returns the other splits: the folders that are named as held-out sets, then any whose classes are among the training
/// set's.
std::vector<Path> otherSplits(const Path& training, const std::vector<Path>& folders) {
    std::vector<Path> splits;
    const auto addMatching = [&](const auto& fits) {
        for (const Path& folder : folders) {
            if (folder != training && std::ranges::count(splits, folder) == 0 && fits(folder)) splits.push_back(folder);
        }
    };
    for (const char* const name : kHeldOutNames)
        addMatching([&](const Path& folder) { return isNamedForSplit(folder, name); });
    const std::vector<Path> classes = classNamesIn(training);
    addMatching([&](const Path& folder) {
        const std::vector<Path> own = classNamesIn(folder);
        return !own.empty() && std::ranges::includes(classes, own);
    });
    return splits;
}

/// Returns the layout in which `folders` are the classes, with a notice if they look more like splits.
FolderLayout asClasses(const Path& top, const std::vector<Path>& folders) {
    if (folders.size() < 2) return {top};
    std::vector<std::string> names;
    names.reserve(folders.size());
    for (const Path& folder : folders) names.push_back(folder.filename().string());
    if (std::ranges::all_of(folders, isHeldOutFolder))
        refuse("its folders {} are held-out sets, and none is for training. Name one of them.", shortList(names));
    const std::vector<Path> inner = classNamesIn(folders.front());
    const auto hasTheSame = [&](const Path& folder) { return classNamesIn(folder) == inner; };
    if (inner.size() < 2 || !std::ranges::all_of(folders, hasTheSame)) return {top};
    return {top,
            {},
            {fmt::format("The folders {} are taken for the classes, though each has the same sub-folders. If those are "
                         "the classes, name one of the folders.",
                         shortList(names))}};
}

}  // namespace

bool isSystemFile(const Path& path) {
    const std::string name = path.filename().string();
    return name.starts_with('.') || name == "__MACOSX" || sameName(name, "Thumbs.db") || sameName(name, "desktop.ini");
}

FolderLayout detectFolderLayout(const Path& folder) {
    const Path top = skipWrapperFolders(folder);
    const std::vector<Path> folders = subfolders(top);
    const auto training = std::ranges::find_if(
        folders, [](const Path& each) { return isNamedForSplit(each, "train") || isNamedForSplit(each, "training"); });
    // With no other split beside it, "train" may be a class, as "car" and "ship" are.
    const std::vector<Path> splits = training == folders.end() ? std::vector<Path>{} : otherSplits(*training, folders);
    if (splits.empty()) return asClasses(top, folders);

    FolderLayout layout{skipWrapperFolders(*training)};
    const bool hasClasses = !classNamesIn(*training).empty();
    const auto validation =
        std::ranges::find_if(splits, [&](const Path& split) { return !hasClasses || !classNamesIn(split).empty(); });
    if (validation != splits.end()) layout.validation = skipWrapperFolders(*validation);
    std::vector<std::string> unused;
    for (const Path& each : folders) {
        if (each != *training && (validation == splits.end() || each != *validation))
            unused.push_back(each.filename().string());
    }
    if (!unused.empty())
        layout.notices.push_back(
            fmt::format("The folder {} trains{}. Not used: {}.", training->filename().string(),
                        validation == splits.end() ? "" : ", and " + validation->filename().string() + " validates",
                        shortList(unused)));
    return layout;
}

}  // namespace mantissa
