#include "engine/data/images/image_folder.h"

#include <QRegularExpression>
#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "engine/files/project_file.h"

namespace mantissa {
namespace {

namespace fs = std::filesystem;

/// Files up to this many bytes in all are decoded as they are listed, so that a damaged one never counts as a row.
constexpr uintmax_t kBytesCheckedAhead = uintmax_t{32} << 20U;

bool isClutter(const Path& path) {
    const std::string name = path.filename().string();
    return name.starts_with('.') || name == "__MACOSX" || sameName(name, "Thumbs.db") || sameName(name, "desktop.ini");
}

/// Of what lies directly in a folder.
std::vector<Path> foldersIn(const Path& folder) {
    std::vector<Path> folders;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        if (std::error_code ignored; entry.is_directory(ignored) && !isClutter(entry.path()))
            folders.push_back(entry.path());
    }
    std::ranges::sort(folders);
    return folders;
}

/// Passes through folders that only wrap the one with the classes, as unpacking an archive leaves them.
Path unwrapped(Path folder) {
    constexpr int kDeepest = 4;
    for (int depth = 0; depth < kDeepest; ++depth) {
        const std::vector<Path> inside = foldersIn(folder);
        if (inside.size() != 1 || foldersIn(inside[0]).empty()) break;
        folder = inside[0];
    }
    return folder;
}

/// One with such a name; or with such a word in its name, as in "seg_train", if it has folders itself. Else empty.
Path subFolder(const Path& folder, std::initializer_list<const char*> names) {
    const std::vector<Path> folders = foldersIn(folder);
    for (const char* const name : names) {
        for (const Path& each : folders) {
            const QStringList words =
                QString::fromStdString(each.filename().string()).toLower().split(QRegularExpression("[-_ ]"));
            if (words.contains(name) && (words.size() == 1 || !foldersIn(each).empty())) return unwrapped(each);
        }
    }
    return {};
}

class Lister {
public:
    explicit Lister(const Cancelled& cancelled) : cancelled_(cancelled) {}

    ImageFolder run(const DataSpec& spec) && {
        const Path top = unwrapped(spec.path);
        Path training = subFolder(top, {"train", "training"}), validation = spec.validationPath;
        const Path ownValidation = subFolder(top, {"val", "valid", "validation", "test", "testing"});
        // By itself, "train" may be a class, beside "car" and "ship".
        if (ownValidation.empty() || training.empty()) {
            training = top;
        } else if (validation.empty()) {
            validation = ownValidation;
        }
        std::map<std::string, std::vector<ImageEntry>> byClass = imagesIn(training);
        if (byClass.empty())
            refuse("the folder holds no images. Give one with a sub-folder for each class, or MNIST's IDX files.");
        for (const auto& entry : byClass) {
            if (!entry.first.empty()) found_.classes.push_back(entry.first);
        }
        const std::vector<ImageEntry> all = labelled(std::move(byClass));
        std::vector<int64_t> rows(all.size());
        std::iota(rows.begin(), rows.end(), 0);
        const RowSplit split = splitAtRandom(rows, spec.validationSplit);
        for (const int64_t row : split.training) found_.training.push_back(all[row]);
        for (const int64_t row : split.validation) found_.validation.push_back(all[row]);
        if (spec.validationSplit == 0 && !validation.empty())
            found_.validation = within(validation.string(), [&] { return labelled(imagesIn(validation)); });
        return std::move(found_);
    }

private:
    void requireGoingOn() const {
        if (cancelled_ && cancelled_()) refuse("reading was stopped.");
    }

    std::vector<Path> filesUnder(const Path& top) {
        std::vector<Path> files;
        for (fs::recursive_directory_iterator entry(top), end; entry != end; ++entry) {
            requireGoingOn();
            if (++entriesSeen_ > kMaxImageFiles) refuse("the folder is past the limit of ", kMaxImageFiles, " files.");
            if (isClutter(entry->path())) {
                entry.disable_recursion_pending();
            } else if (std::error_code ignored; !entry->is_directory(ignored)) {
                files.push_back(entry->path());
            }
        }
        return files;
    }

    /// Those that lie in the folder itself are under "".
    std::map<std::string, std::vector<ImageEntry>> imagesIn(const Path& folder) {
        std::vector<std::pair<std::string, Path>> files;
        for (const fs::directory_entry& top : fs::directory_iterator(folder)) {
            if (isClutter(top.path())) continue;
            std::error_code ignored;
            const std::string name = top.is_directory(ignored) ? top.path().filename().string() : "";
            for (Path& file : name.empty() ? std::vector{top.path()} : filesUnder(top.path()))
                files.emplace_back(name, std::move(file));
        }
        std::ranges::sort(files);
        size_t checked = 0;
        for (std::error_code ignored; checked < files.size() && bytesChecked_ < kBytesCheckedAhead; ++checked) {
            const uintmax_t size = fs::file_size(files[checked].second, ignored);
            bytesChecked_ += ignored ? 0 : size;
        }
        std::vector<ImageHeader> headers(files.size());
        std::vector<std::string> faults(files.size());
        forEachInParallel(files.size(), [&](size_t i) {
            requireGoingOn();
            try {
                headers[i] = readImageHeader(files[i].second);
                if (i < checked) readImage(files[i].second, {1, 1, 1});
            } catch (const InputError& error) {
                faults[i] = error.what();
            }
        });
        std::map<std::string, std::vector<ImageEntry>> byClass;
        for (size_t i = 0; i < files.size(); ++i) {
            if (faults[i].empty()) {
                byClass[files[i].first].push_back({files[i].second, 0, headers[i]});
            } else {
                leaveOut(files[i].second, faults[i]);
            }
        }
        return byClass;
    }

    std::vector<ImageEntry> labelled(std::map<std::string, std::vector<ImageEntry>> byClass) {
        std::vector<ImageEntry> all;
        for (auto& [name, images] : byClass) {
            const auto label = std::ranges::find(found_.classes, name);
            const bool known = label != found_.classes.end() || found_.classes.empty();
            if (!known && !name.empty()) refuse("it has the class '", name, "', which the training images lack.");
            for (ImageEntry& image : images) {
                image.label = static_cast<int32_t>(label - found_.classes.begin());
                known ? all.push_back(std::move(image)) : leaveOut(image.path, "it is in no class's folder.");
            }
        }
        return all;
    }

    void leaveOut(const Path& path, const std::string& why) {
        constexpr size_t kMostNamed = 50;
        if (++leftOut_ <= kMostNamed) return found_.notices.push_back(describeLeftOut(path, why));
        found_.notices.resize(kMostNamed);
        found_.notices.push_back(text("Left out as well: ", counted(leftOut_ - kMostNamed, "more file"), '.'));
    }

    const Cancelled& cancelled_;
    ImageFolder found_;
    size_t entriesSeen_ = 0;
    size_t leftOut_ = 0;
    uintmax_t bytesChecked_ = 0;
};

}  // namespace

ImageFolder listImages(const DataSpec& spec, const Cancelled& cancelled) {
    return within(spec.path.string(), [&] {
        if (!spec.target.empty()) refuse("only a table or an .npz file has a target to choose.");
        try {
            return Lister(cancelled).run(spec);
        } catch (const fs::filesystem_error& error) {
            refuse("cannot list ", error.path1().empty() ? "all of it" : error.path1().string(), ": ",
                   error.code().message(), ".");
        }
    });
}

ImageHeader usualSize(const std::vector<ImageEntry>& images) {
    const auto middle = [&](int64_t ImageHeader::* side) {
        std::vector<int64_t> sizes;
        sizes.reserve(images.size());
        for (const ImageEntry& image : images) sizes.push_back(image.header.*side);
        std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 2);
        return sizes[sizes.size() / 2];
    };
    return {middle(&ImageHeader::height), middle(&ImageHeader::width)};
}

std::string describeLeftOut(const Path& path, const std::string& why) {
    return text("Left out ", path.string(), ": ", why);
}

void forEachInParallel(size_t count, const std::function<void(size_t)>& work) {
    constexpr size_t kMostThreads = 8;
    std::atomic<size_t> next = 0;
    const auto drain = [&] {
        for (size_t i = next++; i < count; i = next++) work(i);
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min({count, kMostThreads, size_t{std::thread::hardware_concurrency()}}))
        helpers.push_back(std::async(std::launch::async, drain));
    drain();
    for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace mantissa
