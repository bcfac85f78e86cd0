"""How time, memory and the number of calls grow when the input grows tenfold: python benchmarks/scaling.py"""

import cProfile
import time
import tracemalloc
from collections.abc import Callable

import programs

import tvmscript

SIZES = {
    programs.long_sum: 10_000,
    programs.nested_statements: 1_000,
    programs.nested_brackets: 1_000,
    programs.sequential_bindings: 5_000,
    programs.relax_bindings: 100_000,
    programs.varied_statements: 5_000,
    programs.many_functions: 2_000,
    programs.large_constant: 10_000_000,
}


def cost(job: Callable[[], object]) -> tuple[float, int, int]:
    """The best time of five runs, the peak memory of another, and the calls of a last one."""
    seconds = []
    for _ in range(5):
        start = time.process_time()
        job()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with cProfile.Profile() as profile:
        job()
    return min(seconds), peak, sum(entry.callcount for entry in profile.getstats())


def costs(text: str) -> dict[str, tuple[float, int, int]]:
    node, twin = tvmscript.parse(text), tvmscript.parse(text)
    return {
        "parse": cost(lambda: tvmscript.parse(text)),
        "print": cost(node.script),
        "equal": cost(lambda: tvmscript.structural_equal(node, twin)),
        "hash": cost(lambda: tvmscript.structural_hash(node)),
    }


if __name__ == "__main__":
    print("For each job: seconds at the full size, then time, memory and calls relative to a tenth of that size.")
    for program, size in SIZES.items():
        texts = program(size // 10), program(size)
        small, large = map(costs, texts)
        cells = [
            f"{job} {full[0]:6.3f}s " + " ".join(f"{more / less:4.1f}x" for more, less in zip(full, small[job]))
            for job, full in large.items()
        ]
        print(f"{program.__name__:20}{size:>11,}  text {len(texts[1]) / len(texts[0]):4.1f}x | {' | '.join(cells)}")
