#include "engine/io/bundled_files.h"

#include <algorithm>

#include "engine/io/file_formats.h"
#include "engine/support/error.h"
#include "engine/support/installation.h"

namespace mantissa {
namespace {

constexpr std::string_view kExamplePrefix = "example:";

std::vector<Path> filesIn(const char* folder, FileKind kind) {
    std::vector<Path> paths;
    std::error_code ignored;
    for (const auto& entry :
         std::filesystem::directory_iterator(installationFolder() / "share/mantissa" / folder, ignored)) {
        if (fileFormat(kind).hasExtension(entry.path().extension().string())) paths.push_back(entry.path());
    }
    // Lesson 10 comes after lesson 9.
    std::ranges::sort(paths, {}, [](const Path& path) {
        return std::pair(path.filename().string().find_first_not_of("0123456789"), path);
    });
    return paths;
}

}  // namespace

std::vector<Path> bundledProjects() {
    return filesIn("projects", FileKind::Project);
}

std::vector<Path> bundledLessons() {
    return filesIn("lessons", FileKind::Lesson);
}

bool isBundledProject(const Path& path) {
    std::error_code ignored;
    return std::ranges::any_of(bundledProjects(),
                               [&](const Path& own) { return std::filesystem::equivalent(own, path, ignored); });
}

bool isExampleName(const Path& name) {
    return name.string().starts_with(kExamplePrefix);
}

Path examplePath(const Path& name) {
    std::vector<std::string> names;
    for (const Path& path : bundledProjects()) {
        if (names.emplace_back(path.stem()) == name.string().substr(kExamplePrefix.size())) return path;
    }
    refuse("there is no such example. The examples are: {}.", shortList(names));
}

}  // namespace mantissa
