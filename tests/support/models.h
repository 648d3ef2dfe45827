#pragma once

// Small models and arrays for tests.

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/project/project.h"
#include "engine/training/trainer.h"
#include "tests/support/assertions.h"
#include "tests/support/test_files.h"

namespace mantissa::testing {

Layer inputLayer(const std::string& name, const Shape& sample, const char* dtype = "float32");
/// Returns a sequential model: an input called "x", then the layers in order. The last layer is the output.
Graph chain(const Shape& sample, const std::vector<Layer>& layers, const char* dtype = "float32");

Policies underKeras(const Policy& global, LayerPolicies overrides = {});

Array arrayOf(Shape shape, std::vector<double> values);
Array randomArray(const Shape& shape, uint64_t seed, double low = -1, double high = 1);
std::vector<double> valuesOf(const Array& array);
Array weightOf(Trainer& trainer, const std::string& name);

/// Returns a small CNN on 6 x 6 images, with batch normalisation and dropout. Its variants are "bf16", "fp16" (whose
/// loss scale starts too high) and "fp32". Its 100 learnable rows are written to `folder` as data.npz.
Project smallProject(const Path& folder);

}  // namespace mantissa::testing
