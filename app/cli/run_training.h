#pragma once

#include <functional>

#include "app/cli/options/save_options.h"
#include "app/cli/options/verdict_options.h"
#include "app/jobs/training_request.h"

namespace mantissa::cli {

/// Trains, prints the progress and saves the model. Returns the exit status. `savedVariant` is the index of the variant
/// that --save writes. Without it, --save needs a request of one variant.
int runTraining(const TrainingRequest& request, const SaveOptions& save, const VerdictRule& rule, bool json,
                std::optional<size_t> savedVariant = {});

/// Calls `work` with this process's MPI job if mpirun started the process, and otherwise with null. An InputError on
/// any rank before training starts is printed once, and ends every rank with the exit status for bad input.
int withMpiJob(const std::function<int(MpiJob*)>& work);

}  // namespace mantissa::cli
