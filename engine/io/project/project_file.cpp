#include "engine/io/project/project_file.h"

#include "engine/io/array_digest.h"
#include "engine/io/array_files.h"
#include "engine/io/bundled_files.h"
#include "engine/io/project/data_json.h"
#include "engine/io/project/project_json.h"
#include "engine/io/project/tokenizer_file.h"
#include "engine/io/zip_archive.h"
#include "engine/model/lowering.h"
#include "engine/model/scaling_state.h"
#include "engine/project/saved_optimizer_state.h"

namespace mantissa {
namespace {

constexpr const char* kCommentKey = "mantissa_data";

/// Returns "Name a .mantissa project, or a Keras model (.keras or .h5).", with every import format. A row without a
/// label is another form of the row before it.
std::string modelAdvice() {
    std::vector<std::string> choices{"Name a .mantissa project"};
    for (const FileFormat* const format : importFormats()) {
        if (format->label != nullptr) {
            choices.push_back(fmt::format("{} ({})", format->name, format->extensions.front()));
        } else {
            choices.back().insert(choices.back().size() - 1, " or " + format->extensions.front());
        }
    }
    return joined(choices, ", or ") + '.';
}

/// For a file that could not be read as a project: throws an InputError that says what it is instead. Returns if the
/// file is meant to be a project.
void refuseIfNotAProject(const Path& path) {
    refuseIfForeign(path, modelAdvice());
    std::string head(64, '\0');
    head.resize(streamFile(path)(head));
    // Ahead of the brace there may be a byte-order mark and blanks, in UTF-8 or UTF-16.
    const size_t start = head.find_first_not_of(std::string_view("\xEF\xBB\xBF\xFE\xFF \t\r\n\0", 10));
    if (start == std::string::npos || head[start] == '{') return;
    const std::string description = describeFile(path);
    if (description.empty()) refuse("this is not a model that Mantissa reads. {}", modelAdvice());
    if (description != fileFormat(FileKind::Project).name)
        refuse("this is {}, not a model. {}", description, modelAdvice());
}

/// Checks the weights against the digest in the project. If they differ and Mantissa wrote them, they belong to another
/// project and are refused. If another program wrote them, the user has changed them on purpose, and gets a note.
void checkWeightsDigest(Project& project, const std::string& savedDigest) {
    if (savedDigest.empty() || project.weightsPath.empty() || digestOfArrays(*project.weights) == savedDigest) return;
    const std::string name = project.weightsPath.filename().string();
    if (importFormatOf(project.weightsPath) == nullptr &&
        ZipReader(project.weightsPath, "weights").wasSavedByMantissa())
        refuse(
            "{} does not hold the weights that this project was saved with, so the two are not a pair. Put the right "
            "file back or, to use this one even so, remove \"weights_digest\" from the project.",
            name);
    project.notes.push_back(name + " has been changed since this project was saved.");
}

/// Reads the project at `path` without its weights. Returns nullopt if there is no valid project there.
std::optional<Project> tryReadProject(const Path& path) {
    std::optional<Project> project;
    whyRefused([&] {
        project = parseProject(readAll(streamFile(path), kMaxJsonBytes), std::filesystem::absolute(path).parent_path());
    });
    return project;
}

DataSpec preprocessingFromComment(const std::string& comment) {
    if (!comment.starts_with(fmt::format("{{\"{}", kCommentKey))) return {};
    const Value document = parseJson(comment);
    return readData(JsonCursor(document)[kCommentKey], {});
}

/// Writes the weights with the preprocessing of `data` in the zip comment, which NumPy ignores. Returns false if the
/// preprocessing is too long for a comment, and so is left out.
bool saveWeights(const Path& path, const std::vector<NamedArray>& weights, const DataSpec& data) {
    DataSpec fitted;
    fitted.copyPreprocessingFrom(data);
    const std::string comment = fitted.hasPreprocessing() ? jsonLine({{kCommentKey, writeData(fitted, {})}}) : "";
    const bool fits = comment.size() <= kMaxZipComment;
    saveNpz(path, weights, fits ? comment : "");
    return fits;
}

/// Returns where the weights of the project at `path` are saved: NAME.weights.npz.
Path weightsPathOf(const Path& path) {
    return Path(path).replace_extension(".weights.npz");
}

/// Stages a copy of the tokenizer as NAME.tokenizer.json beside the project at `path`, and points `tokenizer` to it.
/// If the tokenizer is lost, or that name is another file's, it does neither: the weights are still worth saving.
std::unique_ptr<OutputFile::StagedFile> stageTokenizer(TokenizerSpec& tokenizer, const Path& path) {
    const Path copy = Path(path).replace_extension(".tokenizer.json");
    std::string bytes;
    if (whyRefused([&] { bytes = readTokenizerFile(tokenizer); })) return nullptr;
    std::unique_ptr<OutputFile::StagedFile> staged;
    bool isThere = false;
    whyRefused([&] { isThere = readTokenizerFile({copy}) == bytes; });
    if (!isThere) {
        std::optional<OutputFile> file;
        if (whyRefused([&] { file.emplace(copy, FileKind::Tokenizer); }) || !file) return nullptr;
        const std::optional<Project> earlier = tryReadProject(path);
        if (file->exists() && !(earlier && earlier->tokenizer && isSameFile(earlier->tokenizer->path, copy)))
            return nullptr;
        staged = std::make_unique<OutputFile::StagedFile>(*file);
        staged->fill([&](const Path& temporary) { saveFile(temporary, bytes); });
    }
    tokenizer.path = copy;
    return staged;
}

}  // namespace

Project openModel(const Path& path) {
    if (isExampleName(path)) return openModel(within(path.string(), [&] { return examplePath(path); }));
    return within(path.string(), [&] {
        requireReadableFile(path);
        if (hasExtensionOf(FileKind::Lesson, path)) refuse(Remedy::OpenAsLesson, "this is a lesson, not a model.");
        const FileFormat* const imported = importFormatOf(path);
        if (imported == nullptr && (hasExtensionOf(FileKind::Npz, path) || hasExtensionOf(FileKind::Npy, path))) {
            refuse(Remedy::ChooseData,
                   "this is data, not a model. Name a .mantissa project, or a .keras or .pt2 model.");
        }
        if (imported == nullptr && hasExtensionOf(FileKind::Safetensors, path))
            refuse(
                "this is a safetensors file, which holds tensors but no model. Export the model with torch.export, and "
                "name its .pt2 file.");
        Project project = (imported != nullptr ? *imported : fileFormat(FileKind::Project)).reader.read(path);
        project.openedFrom = {std::filesystem::absolute(path).lexically_normal()};
        project.openedFrom = project.inputFiles();
        return project;
    });
}

DataSpec loadWeights(Project& project) {
    const Path& path = project.weightsPath;
    if (const FileFormat* const imported = importFormatOf(path)) {
        const Project model = within(path.string(), [&] { return imported->reader.read(path); });
        project.weights = model.weights;
        project.optimizerState = model.optimizerState;
        dropStateOfOtherOptimizer(project, model.training.optimizer.className);
        return model.data;
    }
    Weights weights;
    DataSpec trainedOn;
    if (!path.empty()) {
        within(path.string(), [&] { refuseIfForeign(path, "Name an .npz file of weights, or a Keras model."); });
        for (auto& [name, array] : mapNpz(path)) weights[name] = std::move(array);
        trainedOn =
            within(path.string(), [&] { return preprocessingFromComment(ZipReader(path, "weights").comment()); });
    }
    within(path.string(), [&] { takeOptimizerArrays(weights, project); });
    project.weights = std::make_shared<const Weights>(std::move(weights));
    return trainedOn;
}

void saveProject(const Project& project, const Path& path) {
    Project saved = project;
    saved.weightsPath = project.weights->empty() ? Path() : weightsPathOf(path);
    const std::vector<Path> data{project.data.path, project.data.validationPath};
    const bool isOwn = !project.openedFrom.empty() && isSameFile(project.openedFrom.front(), path);
    const OutputFile file(path, FileKind::Project, isOwn ? data : project.inputFiles());
    const Path folder = std::filesystem::absolute(path).parent_path();
    const auto tokenizer = saved.tokenizer ? stageTokenizer(*saved.tokenizer, path) : nullptr;
    if (project.weights->empty()) {
        file.write(projectJson(saved, folder));
        if (tokenizer) tokenizer->commit();
        return;
    }

    std::vector<NamedArray> arrays = optimizerArrays(project);
    for (const auto& [name, array] : *project.weights) arrays.push_back({name, array});
    // When a project file is saved over, so are its weights. Under a new name, the weights file must not replace one
    // that this project was read from.
    const bool ownsWeights = file.exists() || isOwn;
    OutputFile::StagedFile weights(
        OutputFile(saved.weightsPath, FileKind::WeightArrays, ownsWeights ? data : project.inputFiles()));
    weights.fill([&](const Path& temporary) { saveWeights(temporary, arrays, project.data); });
    // The project goes first: it holds the digest, so that a crash between the two leaves a pair that is known to be
    // broken, and it is small enough to put back.
    const std::string earlier = file.exists() ? readAll(streamFile(path), kMaxJsonBytes) : "";
    file.write(projectJson(saved, folder, digestOfArrays(*project.weights)));
    try {
        weights.commit();
    } catch (const InputError&) {
        std::error_code ignored;
        earlier.empty() ? void(std::filesystem::remove(path, ignored)) : file.write(earlier);
        throw;
    }
    if (tokenizer) tokenizer->commit();
}

Project readProjectFile(const Path& path) {
    Project project;
    std::string savedDigest;
    try {
        project = parseProject(readAll(streamFile(path), kMaxJsonBytes), std::filesystem::absolute(path).parent_path(),
                               &savedDigest);
    } catch (const InputError&) {
        refuseIfNotAProject(path);
        throw;
    }
    if (project.title.empty()) project.title = path.stem().string();
    const DataSpec trainedOn = loadWeights(project);
    checkWeightsDigest(project, savedDigest);
    if (savedDigest.empty() && !project.data.hasPreprocessing()) project.data.copyPreprocessingFrom(trainedOn);
    return project;
}

std::vector<std::string> writeProjectFile(const Project& project, const OutputFile& file) {
    saveProject(project, file.path());
    return {};
}

void checkProjectDestination(const OutputFile& file) {
    const Path& path = file.path();
    std::ignore = OutputFile(weightsPathOf(path), FileKind::WeightArrays, file.inputs());
    if (const std::optional<Project> earlier = tryReadProject(path); earlier && earlier->variants.size() > 1)
        refuse("{}: that project has {} variants, and a saved model has one. Name another file.", path.string(),
               earlier->variants.size());
}

std::vector<std::string> writeWeightsFile(const Project& project, const OutputFile& file) {
    std::vector<NamedArray> weights;
    const LoweredModel model = lower(project.graph, {});
    weights.reserve(model.variables.size());
    for (const Variable& variable : model.variables)
        weights.push_back({variable.name, project.weights->at(variable.name)});
    for (const auto& [name, array] : *project.weights) {
        if (isScalingState(name)) weights.push_back({name, array});
    }
    bool preprocessingFits = false;
    file.writeWith([&](const Path& temporary) { preprocessingFits = saveWeights(temporary, weights, project.data); });
    if (preprocessingFits) return {};
    return {"How the data is encoded is too long to keep in an .npz file. Save a .mantissa project to keep it."};
}

void checkWeightsDestination(const OutputFile& file) {
    const Path& path = file.path();
    const std::string& projectExtension = fileFormat(FileKind::Project).extensions.front();
    const Path owner = Path(path).replace_extension().replace_extension(projectExtension);
    if (const std::optional<Project> earlier = tryReadProject(owner);
        earlier && file.exists() && isSameFile(weightsPathOf(owner), path) && isSameFile(earlier->weightsPath, path))
        refuse("{}: those are the weights of {}. Name that to replace both, or name another file.", path.string(),
               owner.string());
}

}  // namespace mantissa
