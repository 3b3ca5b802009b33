"""Print benchmark tables as Markdown: python -m tests.benchmarks MODULE.FUNCTION... --data DIR"""

import argparse
import importlib
import os
from pathlib import Path

# Libraries size their thread pools on import. Speeds are for one thread unless a table says otherwise.
os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")})

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("benchmarks", nargs="+", help="such as grn.accuracy or dpmm.speed")
parser.add_argument("--data", type=Path, required=True, help="the data folder that docs/benchmarks.md describes")

if __name__ == "__main__":
    arguments = parser.parse_args()
    for benchmark in arguments.benchmarks:
        module, function = benchmark.split(".")
        for title, table in getattr(importlib.import_module(f"tests.benchmarks.{module}"), function)(arguments.data):
            print(f"\n{title}\n\n{table.to_markdown(floatfmt='.3g')}", flush=True)
