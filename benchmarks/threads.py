"""Seconds to train on 4M synthetic rows, by the number of threads."""

import argparse

from support import logs
from support.measuring import apart, flags, gbdtlr, heading, row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    args = parser.parse_args()
    log = apart(logs.make, "avazu", args.rows)
    command = "train", log.train, *flags(log.roles), "-o", log.train.with_suffix(".gbdtlr")
    gbdtlr(*command)  # fills the cache of compiled kernels
    heading("threads", "seconds", "peak GB")
    for threads in args.threads:
        done = gbdtlr(*command, "--threads", threads)
        row(threads, f"{done.seconds:.1f}", f"{done.peak_gb:.2f}")


if __name__ == "__main__":
    main()
