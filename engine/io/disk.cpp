#include "engine/io/disk.h"

#include <unistd.h>
#include <zlib.h>

#include <QFile>
#include <QSaveFile>
#include <memory>
#include <system_error>

#include "engine/support/error.h"

namespace mantissa {

void requireReadableFile(const Path& path) {
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) refuse("there is no such file.");
    if (std::filesystem::is_directory(path, ignored)) refuse("this is a folder. Name a file.");
    if (!std::filesystem::is_regular_file(path, ignored)) refuse("this is not an ordinary file.");
    if (access(path.c_str(), R_OK) != 0) refuse("you have no permission to read this file.");
    if (std::filesystem::file_size(path, ignored) == 0) refuse("the file is empty.");
}

void requireWritableFile(const Path& path) {
    std::error_code ignored;
    const Path folder = path.has_parent_path() ? path.parent_path() : ".";
    if (path.empty() || std::filesystem::is_directory(path, ignored)) refuse("this is a folder. Name a file.");
    if (std::filesystem::is_other(path, ignored)) refuse("this is a device or a pipe. Name an ordinary file.");
    if (!std::filesystem::is_directory(folder, ignored)) refuse("its folder does not exist.");
    if (access(folder.c_str(), W_OK) != 0) refuse("you have no permission to write in its folder.");
}

ReadBytes streamFile(const Path& path) {
    requireReadableFile(path);
    const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rb"), gzclose);
    if (!file) refuse("cannot open it: {}.", std::generic_category().message(errno));
    return [file](std::span<char> bytes) {
        const size_t count = gzfread(bytes.data(), 1, bytes.size(), file.get());
        int status = Z_OK;
        gzerror(file.get(), &status);
        if (status == Z_BUF_ERROR) refuse("the file is cut off. Copy or download it again.");
        if (status != Z_OK) refuse("the file is damaged. Copy or download it again.");
        return count;
    };
}

std::string readAll(const ReadBytes& read, size_t limit) {
    constexpr size_t kChunk = size_t{1} << 18U;
    std::string bytes;
    for (size_t got = kChunk; got == kChunk;) {
        const size_t before = bytes.size();
        bytes.resize(before + kChunk);
        got = read({bytes.data() + before, kChunk});
        bytes.resize(before + got);
        if (bytes.size() > limit) refuse("it is past the limit of {} MiB.", limit >> 20U);
    }
    return bytes;
}

void saveFile(const Path& path, const std::string& bytes) {
    requireWritableFile(path);
    QSaveFile file(QFile::decodeName(path.c_str()));
    const auto size = static_cast<qint64>(bytes.size());
    if (!file.open(QIODevice::WriteOnly) || file.write(bytes.data(), size) != size || !file.flush() || !file.commit()) {
        refuse("cannot write it: {}.", file.errorString().toStdString());
    }
}

std::string extensionOf(const Path& path) {
    return QString::fromStdString(path.extension().string()).toLower().toStdString();
}

}  // namespace mantissa
