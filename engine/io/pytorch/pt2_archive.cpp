#include "engine/io/pytorch/pt2_archive.h"

#include "engine/io/raw_tensors.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

constexpr const char* kExportAgain = "Export it again with torch.export.save from PyTorch 2.9 or later.";

/// Returns the folder that all the entries are in, with its slash, or nothing if this is no such archive.
std::optional<std::string> programFolderOf(const ZipReader& archive) {
    constexpr std::string_view kMarker = "archive_format";
    for (const std::string& name : archive.names()) {
        if (Path(name).filename() == kMarker && !name.starts_with("__MACOSX/"))
            return name.substr(0, name.size() - kMarker.size());
    }
    return std::nullopt;
}

Shape fixedSizesIn(const JsonCursor& list) {
    Shape sizes;
    for (const JsonCursor& size : list.items()) sizes.push_back(size["as_int"].integer(0, kMaxElements));
    return sizes;
}

/// Copies a weight that is not stored in row-major order, such as a channels_last one, into that order.
Array gatheredByStrides(const Array& storage, const Shape& shape, const Shape& strides) {
    return visitValues(
        [&]<class Values>(const Values& values) {
            Values gathered(elementCount(shape));
            for (int64_t i = 0; i < std::ssize(gathered); ++i) gathered[i] = values[stridedOffset(i, shape, strides)];
            return Array{shape, std::move(gathered)};
        },
        storage.values);
}

class Pt2Reader {
public:
    explicit Pt2Reader(const Path& path)
        : archive_(path, "a program from torch.export.save"), file_(std::make_shared<const OpenFile>(path)) {
        if (archive_.contains("serialized_exported_program.json"))
            refuse("this was saved by PyTorch 2.7 or earlier, whose weights are pickled. {}", kExportAgain);
        const std::optional<std::string> folder = programFolderOf(archive_);
        if (!folder)
            refuse(
                "this archive is not an exported program. Save one with torch.export.save(torch.export.export(model, "
                "inputs), path).");
        folder_ = *folder;
    }

    ExportedProgram read() {
        constexpr size_t kMaxGraphBytes = size_t{256} << 20U;
        if (!archive_.contains(folder_ + "models/model.json"))
            refuse("it has no models/model.json, as when it holds only compiled code. {}", kExportAgain);
        if (archive_.contains(folder_ + "byteorder") && archive_.read(folder_ + "byteorder", kMaxJsonBytes) != "little")
            refuse("it was saved on a big-endian machine. Save it on a little-endian one.");
        ExportedProgram program = within("models/model.json", [&] {
            const Value model = parseJson(archive_.read(folder_ + "models/model.json", kMaxGraphBytes));
            constexpr int64_t kSchemaVersion = 8;
            if (const int64_t major = JsonCursor(model)["schema_version"]["major"].integer(0, INT32_MAX);
                major != kSchemaVersion)
                refuse("its schema is of version {}, and Mantissa reads version {}, which PyTorch 2.9 to 2.13 write.",
                       major, kSchemaVersion);
            return parseExportedProgram(JsonCursor(model));
        });
        const Value weights = tableOf("weights"), constants = tableOf("constants");
        for (ExportedWeight& weight : program.weights) {
            within(fmt::format("the weight '{}'", weight.path), [&] {
                const bool isConstant = !JsonCursor(weights)["config"][weight.path];
                readWeight(JsonCursor(isConstant ? constants : weights)["config"][weight.path],
                           isConstant ? "data/constants/" : "data/weights/", program.tensor(weight.value), weight);
            });
        }
        return program;
    }

private:
    Value tableOf(const char* kind) const {
        const std::string name = fmt::format("data/{0}/model_{0}_config.json", kind);
        if (!archive_.contains(folder_ + name))
            refuse("it has no {}, as PyTorch 2.8 pickled its weights. {}", name, kExportAgain);
        return within(name, [&] { return parseJson(archive_.read(folder_ + name, kMaxJsonBytes)); });
    }

    void readWeight(const JsonCursor& entry, const char* folder, const ExportedTensor& inGraph,
                    ExportedWeight& weight) {
        if (!entry) refuse("the archive lacks it. {}", kExportAgain);
        if (entry["use_pickle"].flag())
            refuse(
                "it is pickled, as a quantized tensor or another subclass is, and Mantissa runs no code from a file. "
                "Export the model with plain tensors.");
        const JsonCursor meta = entry["tensor_meta"];
        const Shape shape = fixedSizesIn(meta["sizes"]), strides = fixedSizesIn(meta["strides"]);
        const std::string dtype = dtypeOfScalarType(meta["dtype"]),
                          name = folder_ + folder + entry["path_name"].string();
        requireWithinLimits(shape);
        if (shape != inGraph.example || dtype != inGraph.dtype || strides.size() != shape.size())
            refuse("it is not the tensor that the graph describes. {}", kExportAgain);
        const int64_t first = meta["storage_offset"]["as_int"].integer(0, kMaxElements);
        weight.storage = fmt::format("{} {} {} {} {}", name, dtype, first, describe(shape), describe(strides));
        weight.array.shape = shape;
        if (elementCount(shape) == 0) {
            weight.storage += weight.path;
            return;
        }

        int64_t extent = 1;
        bool isRowMajor = true;
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            extent += (shape[axis] - 1) * strides[axis];
            isRowMajor &= shape[axis] == 1 || strides[axis] == elementCount(shape, axis + 1, shape.size());
        }
        const uint64_t skipped = first * bytesOfDtype(dtype);
        constexpr uint64_t kMaxRatio = 100;  // Of what a compressed or an expanded weight may be to the file.
        if (!entries_.contains(name))
            entries_.emplace(name, RawBytes::ofEntry(archive_, file_, name, kMaxRatio * file_->size()));
        RawBytes bytes = entries_.at(name);
        if (bytes.size == 0)
            refuse("it has no values, as on the meta device. Export the model with its weights loaded.");
        if (skipped > bytes.size) refuse("it lies outside its entry. {}", kExportAgain);
        bytes.offset += skipped;
        bytes.size -= skipped;
        if (const auto [known, isNew] = arrays_.try_emplace(weight.storage); !isNew) {
            weight.array = known->second;
            return;
        }
        claimed_ += elementCount(shape);
        if (claimed_ > kMaxRatio * file_->size())
            refuse("the weights are far larger than the file. Make them contiguous, and export again.");
        weight.array = arrays_[weight.storage] =
            isRowMajor ? readRawTensor(bytes, dtype, shape)
                       : gatheredByStrides(readRawTensor(bytes, dtype, {extent}), shape, strides);
    }

    ZipReader archive_;
    std::shared_ptr<const OpenFile> file_;
    std::string folder_;
    std::map<std::string, RawBytes> entries_;
    std::map<std::string, Array> arrays_;  // By storage.
    uint64_t claimed_ = 0;                 // Their elements.
};

}  // namespace

bool isExportedProgram(const Path& path) {
    bool isProgram = false;
    whyRefused([&] { isProgram = programFolderOf(ZipReader(path, "")).has_value(); });
    return isProgram;
}

ExportedProgram readPt2Archive(const Path& path) {
    return Pt2Reader(path).read();
}

}  // namespace mantissa
