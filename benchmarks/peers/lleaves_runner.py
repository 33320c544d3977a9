"""Time lleaves for leaves.py and scoring.py. It needs an older llvmlite than Numba, so it has its own environment."""

import sys
import timeit

import lleaves
import numpy as np

model_file, rows_file, threads, repeats, *one_by_one = sys.argv[1:]
model, rows = lleaves.Model(model_file=model_file), np.load(rows_file)
model.compile(raw_score=True)
calls = np.split(rows, len(rows)) if one_by_one else [rows]
jobs = int(threads)
print(
    min(
        timeit.repeat(
            lambda: [model.predict(part, n_jobs=jobs) for part in calls], number=1, repeat=int(repeats)
        )
    )
)
