#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

template <class T>
struct SoftmaxKernel {
    In x;
    Out y;

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const MaxAccumulator<T> top = row.sum([&](const PackPosition& at) {
            const Pack<T> values = x.load<T>(at.elements);
            return sumOverLanes(at.columns, [&](Index k) { return MaxAccumulator<T>{values[k]}; });
        });
        const auto exponentials = [&](const PackPosition& at) {
            const Pack<T> values = x.load<T>(at.elements);
            return Pack<T>::of([&](Index k) { return math::exp(values[k] - top.value); });
        };
        const T total = row.sum([&](const PackPosition& at) {
            const Pack<T> values = exponentials(at);
            return sumOverLanes(at.columns, [&](Index k) { return values[k]; });
        });
        row.forEach([&](const PackPosition& at) {
            const Pack<T> values = exponentials(at);
            y.set(at.elements, Pack<T>::of([&](Index k) { return values[k] / total; }));
        });
    }
};

template <class T>
struct SoftmaxGradKernel {
    In y, dy;
    Out dx;

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const T expected = row.sum([&](const PackPosition& at) {
            const Pack<T> values = y.load<T>(at.elements), gradients = dy.load<T>(at.elements);
            return sumOverLanes(at.columns, [&](Index k) { return values[k] * gradients[k]; });
        });
        row.forEach([&](const PackPosition& at) {
            const Pack<T> values = y.load<T>(at.elements), gradients = dy.load<T>(at.elements);
            dx.set(at.elements, Pack<T>::of([&](Index k) { return values[k] * (gradients[k] - expected); }));
        });
    }
};

}  // namespace mantissa::gpu
