#include "engine/data/images/image_folder.h"

#include <QString>
#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "engine/data/images/folder_layout.h"

namespace mantissa {
namespace {

namespace fs = std::filesystem;

/// Files up to this many bytes in all are decoded as they are listed.
constexpr uintmax_t kBytesCheckedAhead = uintmax_t{32} << 20U;

/// Returns the name in NFC and case-folded, since another file system or user may spell it differently.
QString foldedClassName(const std::string& name) {
    return QString::fromStdString(name).normalized(QString::NormalizationForm_C).toCaseFolded();
}

class ImageLister {
public:
    ImageLister(const Cancelled& cancelled, ImageCheck check)
        : cancelled_(cancelled), bytesChecked_(check == ImageCheck::Decode ? 0 : kBytesCheckedAhead) {}

    ImageFolder everyImage(const Path& folder) && {
        for (auto& entry : imagesIn(folder)) std::ranges::move(entry.second, std::back_inserter(found_.training));
        if (found_.training.empty()) refuse("the folder holds no images.");
        return std::move(found_);
    }

    ImageFolder run(const DataSpec& spec) && {
        const FolderLayout layout = detectFolderLayout(spec.path);
        const Path validation = spec.validationPath.empty() ? layout.validation : spec.validationPath;
        std::map<std::string, std::vector<ImageEntry>> byClass = imagesIn(layout.training);
        if (byClass.empty())
            refuse("the folder holds no images. Give one with a sub-folder for each class, or MNIST's IDX files.");
        std::vector<std::string> names;
        for (const auto& entry : byClass) {
            if (!entry.first.empty()) names.push_back(entry.first);
        }
        std::vector<std::string> notices = layout.notices;
        assignClasses(names, spec.classes, notices);
        const std::vector<ImageEntry> all = labelled(std::move(byClass));
        std::vector<int64_t> rows(all.size());
        std::iota(rows.begin(), rows.end(), 0);
        const RowSplit split = splitAtRandom(rows, spec.validationSplit);
        for (const int64_t row : split.training) found_.training.push_back(all[row]);
        for (const int64_t row : split.validation) found_.validation.push_back(all[row]);
        if (spec.validationSplit == 0 && !validation.empty())
            found_.validation = within(validation.string(), [&] { return labelled(imagesIn(validation)); });
        found_.notices.insert(found_.notices.begin(), notices.begin(), notices.end());
        return std::move(found_);
    }

private:
    /// Returns the class's index, or -1 if it is unknown.
    int32_t labelOf(const std::string& name) const {
        const std::vector<std::string>& classes = found_.classes;
        auto found = std::ranges::find(classes, name);
        if (found == classes.end()) found = std::ranges::find(classes, foldedClassName(name), foldedClassName);
        return found == classes.end() ? -1 : static_cast<int32_t>(found - classes.begin());
    }

    /// Sets the list of classes. Trained classes keep their indices and new ones follow, unless the folder has none of
    /// the trained ones.
    void assignClasses(const std::vector<std::string>& names, const std::vector<std::string>& trained,
                       std::vector<std::string>& notices) {
        found_.classes = trained;
        std::vector<std::string> unknown;
        std::ranges::copy_if(names, std::back_inserter(unknown),
                             [&](const std::string& name) { return labelOf(name) < 0; });
        if (unknown.size() == names.size()) found_.classes.clear();
        if (!trained.empty() && !unknown.empty())
            notices.push_back(fmt::format(
                "The weights were trained on the classes {}, and not on {}{}", shortList(trained), shortList(unknown),
                found_.classes.empty() ? ", which take their places." : ", which come after them."));
        found_.classes.insert(found_.classes.end(), unknown.begin(), unknown.end());
    }

    void throwIfCancelled() const {
        if (cancelled_ && cancelled_()) refuse("reading was stopped.");
    }

    std::vector<Path> filesUnder(const Path& top) {
        std::vector<Path> files;
        for (fs::recursive_directory_iterator entry(top), end; entry != end; ++entry) {
            throwIfCancelled();
            if (++entriesSeen_ > kMaxImageFiles) refuse("the folder is past the limit of {} files.", kMaxImageFiles);
            if (isSystemFile(entry->path())) {
                entry.disable_recursion_pending();
            } else if (std::error_code ignored; !entry->is_directory(ignored)) {
                files.push_back(entry->path());
            }
        }
        return files;
    }

    /// Returns the readable images by sub-folder. Images that lie in the folder itself are under "".
    std::map<std::string, std::vector<ImageEntry>> imagesIn(const Path& folder) {
        std::vector<std::pair<std::string, Path>> files;
        for (const fs::directory_entry& top : fs::directory_iterator(folder)) {
            if (isSystemFile(top.path())) continue;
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
        std::vector<std::string> errors(files.size());
        forEachInParallel(files.size(), [&](size_t i) {
            throwIfCancelled();
            try {
                headers[i] = readImageHeader(files[i].second);
                if (i < checked) readImage(files[i].second, {1, 1, 1});
            } catch (const InputError& error) {
                errors[i] = error.what();
            }
        });
        std::map<std::string, std::vector<ImageEntry>> byClass;
        for (size_t i = 0; i < files.size(); ++i) {
            if (errors[i].empty()) {
                byClass[files[i].first].push_back({files[i].second, 0, headers[i]});
            } else {
                leaveOut(files[i].second, errors[i]);
            }
        }
        return byClass;
    }

    std::vector<ImageEntry> labelled(std::map<std::string, std::vector<ImageEntry>> byClass) {
        std::vector<ImageEntry> all;
        for (auto& [name, images] : byClass) {
            const int32_t label = found_.classes.empty() ? 0 : labelOf(name);
            const bool known = label >= 0;
            if (!known && !name.empty()) refuse("it has the class '{}', which the training images lack.", name);
            for (ImageEntry& image : images) {
                image.label = label;
                known ? all.push_back(std::move(image)) : leaveOut(image.path, "it is in no class's folder.");
            }
        }
        return all;
    }

    void leaveOut(const Path& path, const std::string& why) {
        constexpr size_t kMaxNamed = 50;
        if (++leftOut_ <= kMaxNamed) return found_.notices.push_back(describeLeftOut(path, why));
        found_.notices.resize(kMaxNamed);
        found_.notices.push_back(fmt::format("Left out as well: {}.", counted(leftOut_ - kMaxNamed, "more file")));
    }

    const Cancelled& cancelled_;
    ImageFolder found_;
    size_t entriesSeen_ = 0;
    size_t leftOut_ = 0;
    uintmax_t bytesChecked_;
};

/// Calls `list`, and turns a filesystem_error into an InputError that names the folder.
ImageFolder withFolderErrors(const Path& folder, const std::function<ImageFolder()>& list) {
    return within(folder.string(), [&] {
        try {
            return list();
        } catch (const fs::filesystem_error& error) {
            refuse("cannot list {}: {}.", error.path1().empty() ? "all of it" : error.path1().string(),
                   error.code().message());
        }
    });
}

}  // namespace

ImageFolder listImages(const DataSpec& spec, const Cancelled& cancelled, ImageCheck check) {
    return withFolderErrors(spec.path, [&] {
        if (!spec.target.empty()) refuse("only a table or an .npz file has a target to choose.");
        return ImageLister(cancelled, check).run(spec);
    });
}

ImageFolder listEveryImage(const Path& folder, const Cancelled& cancelled) {
    return withFolderErrors(folder, [&] { return ImageLister(cancelled, ImageCheck::HeaderOnly).everyImage(folder); });
}

ImageHeader medianImageSize(const std::vector<ImageEntry>& images) {
    const auto median = [&](int64_t ImageHeader::* side) {
        std::vector<int64_t> sizes;
        sizes.reserve(images.size());
        for (const ImageEntry& image : images) sizes.push_back(image.header.*side);
        std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 2);
        return sizes[sizes.size() / 2];
    };
    return {median(&ImageHeader::height), median(&ImageHeader::width)};
}

std::string describeLeftOut(const Path& path, const std::string& why) {
    return fmt::format("Left out {}: {}", path.string(), why);
}

void forEachInParallel(size_t count, const std::function<void(size_t)>& work) {
    constexpr size_t kMaxThreads = 8;
    std::atomic<size_t> next = 0;
    const auto drain = [&] {
        for (size_t i = next++; i < count; i = next++) work(i);
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min({count, kMaxThreads, size_t{std::thread::hardware_concurrency()}}))
        helpers.push_back(std::async(std::launch::async, drain));
    drain();
    for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace mantissa
