#include "engine/io/zip_archive.h"

#include <zip.h>
#include <array>
#include <deque>
#include <system_error>

#include "engine/support/error.h"

namespace mantissa {
namespace {

constexpr time_t kFixedDate = 946'728'000;  // Noon on 1 January 2000

/// Gives libzip a header and then an array's bytes. An array in a file is in memory only while it is being written.
class ArrayEntrySource {
public:
    ArrayEntrySource(std::string_view header, const Array::Values& values) : header_(header), values_(values) {}

    static zip_int64_t serve(void* source, void* data, zip_uint64_t length, zip_source_cmd_t command) {
        auto& self = *static_cast<ArrayEntrySource*>(source);
        try {
            return self.answer(data, length, command);
        } catch (...) {
            self.failure_ = std::current_exception();
            return -1;
        }
    }

    void rethrowFailure() const {
        if (failure_) std::rethrow_exception(failure_);
    }

private:
    zip_int64_t answer(void* data, size_t length, zip_source_cmd_t command) {
        switch (command) {
            case ZIP_SOURCE_OPEN:
                bytes_ = header_;
                forEachPartAsBytes(values_, [&](std::span<const std::byte> part) {
                    bytes_.append(reinterpret_cast<const char*>(part.data()), part.size());
                });
                return 0;
            case ZIP_SOURCE_READ:
                length = bytes_.copy(static_cast<char*>(data), length, served_);
                served_ += length;
                return static_cast<zip_int64_t>(length);
            case ZIP_SOURCE_CLOSE: std::string().swap(bytes_); return 0;
            case ZIP_SOURCE_STAT: {
                auto* const info = static_cast<zip_stat_t*>(data);
                info->size = header_.size() + heldBytesOf(values_);
                info->valid |= ZIP_STAT_SIZE;
                return sizeof(zip_stat_t);
            }
            case ZIP_SOURCE_FREE: return 0;
            default: return -1;
        }
    }

    std::string_view header_;
    const Array::Values& values_;
    std::string bytes_;
    size_t served_ = 0;
    std::exception_ptr failure_;
};

}  // namespace

ZipReader::ZipReader(const Path& path, const std::string& expected) {
    requireReadableFile(path);
    file_ = std::fopen(path.c_str(), "rbe");
    if (file_ == nullptr) refuse("cannot open it: {}.", std::generic_category().message(errno));
    zip_source_t* const source = zip_source_filep_create(file_, 0, -1, nullptr);
    archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
    if (archive_) return;
    zip_source_free(source);
    std::string start(2, ' ');
    streamFile(path)(start);
    if (start == "PK") refuse("the file is cut off or damaged. Copy or save it again.");
    refuse("this is not {}, which would be a zip archive.", expected);
}

std::vector<std::string> ZipReader::names() const {
    std::vector<std::string> all;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
        if (const char* const name = zip_get_name(archive_.get(), i, 0)) all.emplace_back(name);
    }
    return all;
}

bool ZipReader::contains(const std::string& name) const {
    return zip_name_locate(archive_.get(), name.c_str(), 0) >= 0;
}

ReadBytes ZipReader::stream(const std::string& name) const {
    zip_file_t* const opened = zip_fopen(archive_.get(), name.c_str(), 0);
    if (opened == nullptr) refuse("cannot read it: {}.", zip_strerror(archive_.get()));
    const std::shared_ptr<zip_file_t> file(opened, [keptOpen = archive_](zip_file_t* done) { zip_fclose(done); });
    return [file](std::span<char> bytes) {
        size_t total = 0;
        while (total < bytes.size()) {
            const zip_int64_t count = zip_fread(file.get(), bytes.data() + total, bytes.size() - total);
            if (count < 0) refuse("it is damaged ({}). Copy or save the file again.", zip_file_strerror(file.get()));
            if (count == 0) break;
            total += count;
        }
        return total;
    };
}

std::string ZipReader::read(const std::string& name, size_t limit) const {
    zip_stat_t info;
    if (zip_stat(archive_.get(), name.c_str(), 0, &info) == 0 && info.size > limit) {
        refuse("it is past the limit of {} MiB.", limit >> 20U);
    }
    return readAll(stream(name), limit);
}

// libzip does not tell an entry's offset, but reading its first byte leaves the file just past that.
std::optional<ZipReader::Location> ZipReader::locate(const std::string& name) const {
    zip_stat_t info;
    std::array<char, 1> first{};
    if (zip_stat(archive_.get(), name.c_str(), 0, &info) != 0 || info.comp_method != ZIP_CM_STORE ||
        stream(name)(first) == 0)
        return std::nullopt;
    return Location{static_cast<uint64_t>(ftello(file_) - 1), info.size, info.crc};
}

std::vector<std::string> ZipReader::signatures() const {
    std::vector<std::string> all;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
        if (zip_stat_t info; zip_stat_index(archive_.get(), i, 0, &info) == 0)
            all.push_back(fmt::format("{} {} {}", info.name, info.size, info.crc));
    }
    return all;
}

std::string ZipReader::comment() const {
    int length = 0;
    const char* const text = zip_get_archive_comment(archive_.get(), &length, ZIP_FL_ENC_RAW);
    return text == nullptr ? "" : std::string(text, length);
}

bool ZipReader::wasSavedByMantissa() const {
    constexpr time_t kWidestTimeZoneGap = 27 * 3600;  // An archive keeps local time.
    zip_stat_t info;
    return zip_stat_index(archive_.get(), 0, 0, &info) == 0 && std::abs(info.mtime - kFixedDate) < kWidestTimeZoneGap;
}

void saveZip(const Path& path, const std::vector<ZipEntry>& entries, const std::string& comment) {
    // libzip deletes an archive that has no entries, so an empty one is written by hand, as just its end record.
    if (entries.empty()) return saveFile(path, std::string("PK\5\6").append(18, '\0'));
    requireWritableFile(path);
    std::deque<ArrayEntrySource> arrays;  // They must outlive the archive.
    std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr),
                                                           zip_discard);
    if (!archive) refuse("cannot write it.");

    for (const auto& [name, bytes, file, values] : entries) {
        zip_source_t* const source = values != nullptr ? zip_source_function(archive.get(), ArrayEntrySource::serve,
                                                                             &arrays.emplace_back(bytes, *values))
                                     : file.empty()    ? zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0)
                                                       : zip_source_file(archive.get(), file.c_str(), 0, -1);
        const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
        if (index < 0) {
            zip_source_free(source);
            refuse("cannot add {}: {}.", name, zip_strerror(archive.get()));
        }
        zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
        zip_file_set_mtime(archive.get(), index, kFixedDate, 0);
    }
    const bool isCommented =
        comment.empty() || zip_set_archive_comment(archive.get(), comment.data(), comment.size()) == 0;
    if (!isCommented || zip_close(archive.get()) != 0) {
        for (const ArrayEntrySource& source : arrays) source.rethrowFailure();
        refuse("cannot write it: {}.", zip_strerror(archive.get()));
    }
    std::ignore = archive.release();  // Closing has freed it.
}

}  // namespace mantissa
