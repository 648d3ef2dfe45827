#include "engine/backends/reference/reference_backend.h"

#include "engine/backends/reference/interpreter.h"

namespace mantissa {
namespace {

class ReferenceBackend final : public Backend {
public:
    BackendInfo info() const override {
        return {"reference", "Reference", "plain loops on one core", {kFloat64, kFloat32}};
    }

    Storage storageFor(Format format) const override { return emulatedStorage(format); }

    std::unique_ptr<Buffer> allocate(size_t bytes) override { return allocateOnHost(bytes); }
    size_t freeBytes() const override { return freeBytesOnHost(); }

    Executable compile(const std::vector<TensorType>& tensors, std::span<const Operation> operations) override {
        return [tensors, all = std::vector(operations.begin(), operations.end())](Addresses addresses) {
            for (const Operation& operation : all) {
                runOnReference(operation, tensors, addresses);
                if (abortsExecutable(operation, addresses)) return;
            }
        };
    }
};

}  // namespace

std::unique_ptr<Backend> makeReferenceBackend() {
    return std::make_unique<ReferenceBackend>();
}

void runOnReference(const Operation& operation, const std::vector<TensorType>& tensors, Addresses addresses) {
    std::visit(reference::Interpreter(tensors, addresses), operation);
}

bool abortsExecutable(const Operation& operation, Addresses addresses) {
    const auto* const check = std::get_if<CheckFinite>(&operation);
    return check != nullptr && *reinterpret_cast<const double*>(addresses[check->foundInf]) != 0;
}

}  // namespace mantissa
