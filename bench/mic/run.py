"""Times `atlasd mic` beside one core of minepy, and checks that they agree.

Needs NumPy, minepy and a built atlasd. On the CPU both get one core and are
compared by CPU time; on a GPU atlasd's wall time counts. Either way its time is
that of the whole command, with starting, reading and writing. Exits with 1 if a
value differs or a goal is missed.
"""

import argparse
import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from minepy import MINE  # type: ignore[import-not-found]
from numpy.typing import NDArray

Table = NDArray[np.float64]

PEER_SECONDS = 2.0  # minepy scores pairs, drawn at random, for this long
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Case:
    kind: str
    samples: int
    variables: dict[str, int]  # by device
    goal: dict[str, float]  # times minepy's speed, by device

    def draw(self, device: str) -> Table:
        random = np.random.default_rng(1)
        shape = (self.samples, self.variables[device])
        if self.kind == "normal":
            return random.normal(size=shape)
        return np.where(random.random(shape) < 0.85, 0.0, random.integers(1, 6, shape))


CASES = [
    Case("ratings", 6040, {"gpu": 1000, "cpu": 100}, {"gpu": 2000, "cpu": 1}),
    Case("normal", 200, {"gpu": 1000, "cpu": 100}, {"gpu": 2000, "cpu": 10}),
    Case("normal", 1200, {"gpu": 200, "cpu": 25}, {"gpu": 2000, "cpu": 10}),
]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_atlasd(program: str, device: str, table: Table) -> tuple[float, list[dict[str, str]]]:
    """Returns the seconds for a pair, and the rows written."""
    clock, limits = (children_seconds, {"GOMAXPROCS": "1"}) if device == "cpu" else (time.perf_counter, {})
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "table.csv"), Path(folder, "mic.csv")
        np.savetxt(source, table, fmt="%.17g", delimiter=",")
        command = [program, "mic", str(source), "--nodes-in", "columns", "--device", device, "--out", str(out)]
        start = clock()
        subprocess.run(command, check=True, env={**os.environ, **limits}, stdout=subprocess.DEVNULL)
        seconds = clock() - start
        with out.open(newline="") as file:
            rows = list(csv.DictReader(file))
    return seconds / len(rows), rows


def run_minepy(table: Table, rows: list[dict[str, str]]) -> tuple[float, float]:
    """Returns the seconds for a pair, and the largest difference from the rows."""
    mine, seconds, pairs, largest = MINE(), 0.0, 0, 0.0
    for index in np.random.default_rng(2).permutation(len(rows)):
        row = rows[index]
        x, y = (table[:, int(row[axis])].copy() for axis in "xy")
        start = time.process_time()
        mine.compute_score(x, y)
        seconds, pairs = seconds + time.process_time() - start, pairs + 1
        expected = {"mic": mine.mic(), "mas": mine.mas(), "mev": mine.mev(), "mcn": mine.mcn(), "tic": mine.tic()}
        largest = max(largest, *(abs(float(row[name]) - value) for name, value in expected.items()))
        if seconds > PEER_SECONDS:
            break
    return seconds / pairs, largest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--atlasd", default="atlasd", help="the program to time")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    args = parser.parse_args()

    print(f"{'variables x samples':24}{'minepy ms':>10}{'atlasd ms':>11}{'ratio':>8}{'difference':>12}")
    failed = False
    for case in CASES:
        table = case.draw(args.device)
        ours, rows = run_atlasd(args.atlasd, args.device, table)
        theirs, difference = run_minepy(table, rows)
        good = difference <= TOLERANCE and theirs / ours >= case.goal[args.device]
        failed |= not good
        name = f"{table.shape[1]} x {case.samples} {case.kind}"
        print(f"{name:24}{1e3 * theirs:10.1f}{1e3 * ours:11.4f}{theirs / ours:8.0f}{difference:12.0e}{'' if good else '  FAILED'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
