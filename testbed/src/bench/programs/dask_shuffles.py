"""Times a small shuffle alone, and beside another cluster's large one. Prints JSON."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, wait

WORKERS = 4
PARTITIONS_PER_WORKER = 2
# A row is a key and this many random bytes. With short rows, a few cores would be the limit, and not the links.
ROW_BYTES = 10_000
# The small shuffle starts after the large one has run for this many seconds per MB.
HEAD_START = 0.025
PATIENCE = 120


def partition(seed: int, rows: int) -> Any:
    random = np.random.default_rng(seed)
    values = pd.array([random.bytes(ROW_BYTES) for _ in range(rows)], dtype="binary[pyarrow]")
    return pd.DataFrame({"key": random.integers(0, 2**63, rows), "value": values})


def load(client: Any, megabytes: int) -> Any:
    """A frame of that size, spread evenly over the workers."""
    workers = list(client.nthreads()) * PARTITIONS_PER_WORKER
    rows = megabytes * 1_000_000 // (ROW_BYTES * len(workers))
    parts = [
        client.submit(partition, seed, rows, workers=[worker]) for seed, worker in enumerate(workers)
    ]
    client.gather([client.submit(len, part) for part in parts])
    return parts


def shuffle(client: Any, parts: Any) -> float:
    """The seconds that it takes to shuffle the parts."""
    frame = dd.from_delayed(parts, meta=partition(0, 0), verify_meta=False)
    began = time.monotonic()
    shuffled = client.persist(frame.shuffle("key", shuffle_method="p2p", ignore_index=True))
    futures = client.futures_of(shuffled)
    with client.as_current():
        wait(futures)
    seconds = time.monotonic() - began
    if any(future.status != "finished" for future in futures):
        raise RuntimeError("a shuffle failed")
    return seconds


def main() -> None:
    small_mb, large_mb, repeats = map(int, sys.argv[3:])
    small, large = (Client(address, timeout=PATIENCE) for address in sys.argv[1:3])
    for client in (small, large):
        client.wait_for_workers(WORKERS, timeout=PATIENCE)
        # The first shuffle imports modules and opens connections.
        shuffle(client, load(client, 1))
    small_parts = load(small, small_mb)
    large_parts = load(large, large_mb)

    samples = []
    for _ in range(repeats):
        time.sleep(1)
        small_alone = shuffle(small, small_parts)
        with ThreadPoolExecutor() as background:
            large_seconds = background.submit(shuffle, large, large_parts)
            time.sleep(HEAD_START * large_mb)
            beside = shuffle(small, small_parts)
            samples.append({"small_alone": small_alone, "small": beside, "large": large_seconds.result()})
    print(json.dumps(samples))


main()
