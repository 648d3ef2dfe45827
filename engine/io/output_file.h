#pragma once

#include <vector>

#include "engine/io/file_formats.h"

namespace mantissa {

/// A file that the user has named as an output. Every such file is written through this class, which replaces only an
/// earlier file of the same kind, never one of the job's inputs, and never leaves one half written. Each function
/// throws an InputError that names the file.
class OutputFile {
public:
    /// The new content, in a temporary file beside the old one. commit() renames it into place, and otherwise the
    /// destructor removes it.
    class StagedFile {
    public:
        explicit StagedFile(const OutputFile& file);
        ~StagedFile();
        StagedFile(const StagedFile&) = delete;
        StagedFile& operator=(const StagedFile&) = delete;

        /// Calls `make` to write a file at the path that it is given, and then syncs that file to the disk.
        void fill(const std::function<void(const Path&)>& make) const;
        void commit();

    private:
        friend class OutputFile;

        void copyPermissions() const;

        Path name_, target_, temporary_;
    };

    /// Checks the path at once, so that a long job does not fail at its end over a wrong name. `inputs` are the files
    /// and folders that the job or its project reads.
    OutputFile(Path path, const FileFormat& format, std::vector<Path> inputs = {});
    OutputFile(Path path, FileKind kind, std::vector<Path> inputs = {});

    const Path& path() const { return path_; }
    const FileFormat& format() const { return *format_; }
    const std::vector<Path>& inputs() const { return inputs_; }
    /// Whether writing would replace something.
    bool exists() const;

    void write(std::string_view bytes) const;
    /// Writes bytes as `make` produces them. Exceptions from `make` pass through unchanged.
    void stream(const std::function<void(const WriteBytes&)>& make) const;
    /// Writes through a library that takes a file name. `make` is given a temporary path.
    void writeWith(const std::function<void(const Path&)>& make) const;

private:
    void check() const;

    Path path_;
    const FileFormat* format_;
    std::vector<Path> inputs_;
};

/// Whether both paths name the same file, through any link, or would once it exists.
bool isSameFile(const Path& first, const Path& second);

}  // namespace mantissa
