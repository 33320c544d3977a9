"""What every stage stands on: kernels, threads, errors and safe writes."""
