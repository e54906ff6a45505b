"""One rank of a job that computes and then reduces. Rank 0 prints the mean iteration in ms."""

import os
import sys
import time
from array import array
from pathlib import Path

from mpi4py import MPI

POLL = 0.005


def meet(folder: Path, jobs: int) -> None:
    """Waits until every job has come, so that all start in step."""
    (folder / str(os.getpid())).touch()
    while len(list(folder.iterdir())) < jobs * MPI.COMM_WORLD.size:
        time.sleep(POLL)


def main() -> None:
    jobs, size = map(int, sys.argv[2:4])
    computing = float(sys.argv[4])
    settling, counted = map(int, sys.argv[5:])
    world = MPI.COMM_WORLD
    gradients = array("f", bytes(size))
    world.Barrier()
    meet(Path(sys.argv[1]), jobs)

    ends = []
    # One more iteration keeps this job on the links while the others finish counting.
    for _ in range(settling + counted + 1):
        time.sleep(computing)
        world.Allreduce(MPI.IN_PLACE, gradients)
        ends.append(time.monotonic())
    if world.rank == 0:
        print((ends[-2] - ends[settling - 1]) / counted * 1e3)


main()
