#include "engine/io/output_file.h"

#include <unistd.h>

#include <QDirIterator>
#include <QUuid>
#include <algorithm>
#include <cstdio>
#include <memory>

#include "engine/support/error.h"

namespace mantissa {
namespace {

using OutputStream = std::unique_ptr<FILE, int (*)(FILE*)>;

void requireWritten(bool succeeded) {
    if (!succeeded) refuse("cannot write it: {}.", std::generic_category().message(errno));
}

/// Returns the absolute path with symbolic links resolved, even a link to a file that does not exist yet.
Path resolvedPath(Path path) {
    constexpr int kMaxLinks = 40;
    std::error_code ignored;
    for (int links = 0; links < kMaxLinks && std::filesystem::is_symlink(path, ignored); ++links)
        path = path.parent_path() / std::filesystem::read_symlink(path, ignored);
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

bool isInsideFolder(const Path& file, const Path& folder) {
    QDirIterator entries(QFile::decodeName(folder.c_str()), QDir::Files,
                         QDirIterator::Subdirectories | QDirIterator::FollowSymlinks);
    for (std::error_code ignored; entries.hasNext();) {
        if (std::filesystem::equivalent(file, QFile::encodeName(entries.next()).toStdString(), ignored)) return true;
    }
    return false;
}

/// Whether writing `image` would add it to the image data set under `folder`.
bool wouldJoinImageDataset(const Path& image, const Path& folder) {
    const Path parent = resolvedPath(image).parent_path(), top = resolvedPath(folder);
    std::error_code ignored;
    if (!std::filesystem::is_directory(top, ignored)) return false;
    const Path relative = parent.lexically_relative(top);
    if (relative.empty() || *relative.begin() == "..") return false;
    return std::ranges::any_of(std::filesystem::directory_iterator(parent, ignored),
                               [](const auto& entry) { return hasExtensionOf(FileKind::Image, entry.path()); });
}

/// Whether `path` is one of a store's side files: SQLite's journals, or the file that live runs lock.
bool isStoreSideFile(const Path& path, const std::vector<Path>& inputs) {
    const std::string name = resolvedPath(path).string();
    return std::ranges::any_of(std::array<std::string_view, 4>{"-wal", "-shm", "-journal", "-live"}, [&](auto suffix) {
        if (!name.ends_with(suffix)) return false;
        const Path store = name.substr(0, name.size() - suffix.size());
        return formatByContent(store) == &fileFormat(FileKind::Store) ||
               std::ranges::any_of(inputs, [&](const Path& input) { return isSameFile(store, input); });
    });
}

bool isExportOfRuns(const FileFormat* format) {
    return format != nullptr &&
           (format->kind == FileKind::Log || format->kind == FileKind::WebPage || format->kind == FileKind::Pdf);
}

}  // namespace

bool isSameFile(const Path& first, const Path& second) {
    if (first.empty() || second.empty()) return false;
    std::error_code ignored;
    return std::filesystem::equivalent(first, second, ignored) || resolvedPath(first) == resolvedPath(second);
}

OutputFile::OutputFile(Path path, const FileFormat& format, std::vector<Path> inputs)
    : path_(std::move(path)), format_(&format), inputs_(std::move(inputs)) {
    check();
}

OutputFile::OutputFile(Path path, FileKind kind, std::vector<Path> inputs)
    : OutputFile(std::move(path), fileFormat(kind), std::move(inputs)) {}

bool OutputFile::exists() const {
    std::error_code error;
    return std::filesystem::file_size(path_, error) > 0 && !error;
}

void OutputFile::check() const {
    within(path_.string(), [&] {
        requireWritableFile(path_);
        requireWritableFile(resolvedPath(path_));
        const FileFormat* const found = exists() ? formatByContent(path_) : nullptr;
        for (const Path& input : inputs_) {
            // An input may be a folder. The only files that are both read from folders and written are PNG images.
            const bool mayBeSample = format_->kind == FileKind::Png && !input.empty();
            if (isSameFile(path_, input) || (mayBeSample && exists() && isInsideFolder(path_, input)))
                refuse("the run or its project reads that file, and writing would destroy it. Name another.");
            if (mayBeSample && wouldJoinImageDataset(path_, input))
                refuse("it would become one of the images of {}. Name another folder.", input.string());
        }
        if (found == &fileFormat(FileKind::Store) || isStoreSideFile(path_, inputs_))
            refuse(
                "that file belongs to a store of runs or another database, which writing would destroy. Name another.");
        if (found != format_) requireExtensionFor(*format_, path_);
        if (!exists()) return;
        const bool isSameFormat = found == format_ || (isExportOfRuns(found) && isExportOfRuns(format_) &&
                                                       formatByExtension(path_) == nullptr);
        if (!isSameFormat)
            refuse("there is such a file already, and it is {}not {}{}. Name another, or remove it first.",
                   found ? fmt::format("{}, ", found->name) : "", format_->name, found ? "" : " that Mantissa wrote");
        if (access(path_.c_str(), W_OK) != 0) refuse("you have no permission to change this file.");
    });
}

void OutputFile::write(std::string_view bytes) const {
    stream([&](const WriteBytes& write) { write(bytes); });
}

void OutputFile::stream(const std::function<void(const WriteBytes&)>& make) const {
    StagedFile staged(*this);
    OutputStream file(nullptr, std::fclose);
    within(path_.string(), [&] {
        file.reset(std::fopen(staged.temporary_.c_str(), "wbe"));
        requireWritten(file != nullptr);
    });
    staged.copyPermissions();  // A private file must stay private while it is being written.
    make([&](std::string_view bytes) {
        if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size())
            within(path_.string(), [] { requireWritten(false); });
    });
    staged.fill([&](const Path&) { requireWritten(std::fclose(file.release()) == 0); });
    staged.commit();
}

void OutputFile::writeWith(const std::function<void(const Path&)>& make) const {
    StagedFile staged(*this);
    staged.fill(make);
    staged.commit();
}

OutputFile::StagedFile::StagedFile(const OutputFile& file)
    : name_(file.path_),
      target_(resolvedPath(name_)),
      temporary_(target_.parent_path() /
                 fmt::format(".mantissa-{}", QUuid::createUuid().toString(QUuid::Id128).toStdString())) {
    file.check();  // Check again, since the job may have taken hours.
}

OutputFile::StagedFile::~StagedFile() {
    std::error_code ignored;
    std::filesystem::remove(temporary_, ignored);
}

void OutputFile::StagedFile::fill(const std::function<void(const Path&)>& make) const {
    within(name_.string(), [&] {
        make(temporary_);
        const OutputStream file(std::fopen(temporary_.c_str(), "rbe"), std::fclose);
        requireWritten(file != nullptr && fsync(fileno(file.get())) == 0);
    });
    copyPermissions();
}

void OutputFile::StagedFile::copyPermissions() const {
    std::error_code ignored;
    if (const auto old = std::filesystem::status(target_, ignored); std::filesystem::exists(old))
        std::filesystem::permissions(temporary_, old.permissions(), ignored);
}

void OutputFile::StagedFile::commit() {
    within(name_.string(), [&] { requireWritten(std::rename(temporary_.c_str(), target_.c_str()) == 0); });
}

}  // namespace mantissa
