// Seeded damage to .pt2 and .safetensors files. Each must open or be refused, soon and within bounds of memory.

#include <QTemporaryDir>
#include <cstring>

#include "engine/io/array_files.h"
#include "engine/io/keras/export/python_snippet.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/io/zip_archive.h"
#include "engine/project/editing/block_finder.h"
#include "engine/training/preflight_checks.h"
#include "tests/fuzz/mutations.h"
#include "tests/support/pytorch_files.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class PyTorchMutationTest : public QObject {
    Q_OBJECT

    QTemporaryDir folder_;
    Path path_ = folder_.filePath("damaged.pt2").toStdString();

    static Path sampleFor(Random& random) {
        static const std::array names{"decoder",  "convnet",    "activations", "layout",  "writes",
                                      "indexing", "reductions", "products",    "windows", "recurrent",
                                      "losses",   "wide_only",  "elementwise"};
        return pyTorchFixture(fmt::format("2.13/{}.pt2", names.at(random() % names.size())));
    }

    static void useAsACommandWould(Project project) {
        findBlocks(project.graph);
        project.variants.front().policies.global = Policy::parse("mixed_float16");
        variantCode(project, project.variants.front(), CodeTarget::PyTorch);
        project.data.generator = Generator::Spirals;
        whyRefused([&] { checkTrainable(project); });
    }

    /// Changes values in the part of a document that `key` names, wherever that is, or else anywhere.
    static Value mutatedWithin(const Value& document, const char* key, Random& random) {
        std::vector<const Value*> all, parts;
        collect(document, all);
        for (const Value* const each : all) {
            if (each->is<Config>() && each->as<Config>().contains(key)) parts.push_back(&each->as<Config>().at(key));
        }
        const Value* const part = parts.empty() ? &document : parts[random() % parts.size()];
        return replaced(document, part, mutated(*part, random));
    }

    void damageEntry(const std::string& ending, const char* key, Random& random) {
        const ZipReader archive(sampleFor(random), "a model");
        std::vector<ZipEntry> entries;
        for (const std::string& name : archive.names()) {
            std::string& bytes = entries.emplace_back(ZipEntry{name, archive.read(name, 64 * kMiB)}).bytes;
            if (name.ends_with(ending))
                bytes = random() % 20 == 0 ? mutated(bytes, random)
                                           : writeJson(mutatedWithin(parseJson(bytes), key, random));
        }
        saveZip(path_, entries);
        useAsACommandWould(openModel(path_));
    }

private Q_SLOTS:
    void aDamagedGraphIsReadOrRefused() {
        tryDamage(60, [&](Random& random) { damageEntry("models/model.json", "", random); });
    }

    void damagedArgumentsAreReadOrRefused() {
        tryDamage(
            60, [&](Random& random) { damageEntry("models/model.json", random() % 4 == 0 ? "sizes" : "arg", random); });
    }

    void aDamagedTableOfWeightsIsReadOrRefused() {
        tryDamage(40, [&](Random& random) { damageEntry("weights_config.json", "", random); });
    }

    void aDamagedArchiveIsReadOrRefused() {
        const std::string bytes = contentsOf(pyTorchFixture("2.13/convnet.pt2"));
        tryDamage(150, [&](Random& random) {
            saveFile(path_, mutated(bytes, random));
            useAsACommandWould(openModel(path_));
        });
    }

    void damagedModulesOfAProjectAreReadOrRefused() {
        std::map<Path, Value> projects;
        tryDamage(100, [&](Random& random) {
            const Path sample = sampleFor(random);
            if (!projects.contains(sample)) projects[sample] = parseJson(projectJson(openModel(sample), {}));
            useAsACommandWould(parseProject(
                writeJson(mutatedWithin(projects[sample], random() % 2 == 0 ? "arguments" : "code", random)), {}));
        });
    }

    void damagedSafetensorsAreReadOrRefused() {
        const std::string bytes = contentsOf(pyTorchFixture("2.13/convnet.safetensors"));
        const Path path = folder_.filePath("damaged.safetensors").toStdString();
        uint64_t length = 0;
        std::memcpy(&length, bytes.data(), sizeof length);
        const Value header = parseJson(bytes.substr(sizeof length, length));
        tryDamage(300, [&](Random& random) {
            const std::string damaged = writeJson(mutated(header, random));
            const uint64_t size = damaged.size();
            saveFile(path, random() % 3 == 0 ? mutated(bytes, random)
                                             : std::string(reinterpret_cast<const char*>(&size), sizeof size) +
                                                   damaged + bytes.substr(sizeof length + length));
            loadArrayArchive(path);
        });
    }
};

REGISTER_TEST_CLASS(PyTorchMutationTest)
#include "pytorch_mutation_test.moc"
