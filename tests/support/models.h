#pragma once

// Small models, data and files for tests.

#include <QTemporaryDir>
#include <QTest>
#include <functional>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/project/project.h"
#include "engine/training/trainer.h"

namespace mantissa::testing {

Layer inputLayer(const std::string& name, const Shape& sample, const char* dtype = "float32");
/// An input called "x", then the layers in a row. The last is the output.
Graph chain(const Shape& sample, const std::vector<Layer>& layers, const char* dtype = "float32");

Array arrayOf(Shape shape, std::vector<double> values);
Array randomArray(const Shape& shape, uint64_t seed, double low = -1, double high = 1);
std::vector<double> valuesOf(const Array& array);
Array weightOf(Trainer& trainer, const std::string& name);

/// A convolution, batch normalisation, dropout and a dense head on 6 x 6 images, with variants "bf16", "fp16" (whose
/// loss scale starts too high) and "fp32". Its 100 learnable rows are written to `folder`.
Project smallProject(const Path& folder);

/// The message of the InputError that `work` throws, or nothing.
QString refusalOf(const std::function<void()>& work);

/// A folder that is removed with the object.
class Scratch {
public:
    Path path() const { return folder_.path().toStdString(); }
    Path operator/(const std::string& name) const { return path() / name; }
    Path write(const std::string& name, std::string_view bytes) const;

private:
    QTemporaryDir folder_;
};

std::string contentsOf(const Path& path);
Path oracleCase(const std::string& name);
/// Public tables and photos, which are no part of the project: in MANTISSA_SAMPLE_DATA, or else ../shared/data.
Path sampleData();

}  // namespace mantissa::testing

#define VERIFY_CONTAINS(words, part)                                   \
    do {                                                               \
        const QString& actual = (words);                               \
        QVERIFY2(actual.contains(part), qPrintable("got: " + actual)); \
    } while (false)

#define VERIFY_NEAR(value, wanted, tolerance)                                                               \
    do {                                                                                                    \
        const double actual = (value);                                                                      \
        QVERIFY2(std::abs(actual - (wanted)) <= (tolerance), qPrintable(QString::number(actual, 'g', 12))); \
    } while (false)
