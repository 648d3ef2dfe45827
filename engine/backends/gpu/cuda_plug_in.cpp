// Loads the CUDA plug-in at run time, so that the program starts on a machine without NVIDIA's libraries.

#include <dlfcn.h>

#include "engine/backends/gpu/device.h"
#include "engine/backends/gpu/gpu_backend.h"
#include "engine/support/installation.h"

namespace mantissa {
namespace {

void* loadSymbol(const std::filesystem::path& plugIn, const char* symbol) {
    const std::filesystem::path path = plugIn.empty() ? plugInPath("libmantissa_cuda.so") : plugIn;
    if (std::error_code ignored; !std::filesystem::exists(path, ignored))
        refuse("this build has no CUDA plug-in. Install the CUDA Toolkit and cuDNN 9, and build again.");
    // NVIDIA's libraries are slow to load, and load even where there is no driver.
    if (plugIn.empty() && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) refuse("no NVIDIA driver is installed.");
    void* const library = dlopen(path.c_str(), RTLD_NOW);  // Never closed: CUDA cannot safely be unloaded.
    void* const found = library == nullptr ? nullptr : dlsym(library, symbol);
    if (found == nullptr) refuse("the CUDA plug-in could not be loaded: {}.", dlerror());
    return found;
}

}  // namespace

std::unique_ptr<Backend> makeCudaBackend(const std::filesystem::path& plugIn, int number) {
    const auto open = reinterpret_cast<gpu::OpenDevice>(loadSymbol(plugIn, gpu::kOpenDeviceSymbol));
    return makeGpuBackend(std::unique_ptr<gpu::Device>(open(MANTISSA_VERSION, number)));
}

int countCudaDevices() {
    return reinterpret_cast<gpu::CountDevices>(loadSymbol({}, gpu::kCountDevicesSymbol))();
}

}  // namespace mantissa
