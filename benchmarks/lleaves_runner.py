"""Time lleaves for leaves.py. It needs an older llvmlite than Numba, so it has its own environment."""

import sys
import timeit

import lleaves
import numpy as np

model_file, rows_file, threads, repeats = sys.argv[1:]
model, rows = lleaves.Model(model_file=model_file), np.load(rows_file)
model.compile(raw_score=True)
print(min(timeit.repeat(lambda: model.predict(rows, n_jobs=int(threads)), number=1, repeat=int(repeats))))
