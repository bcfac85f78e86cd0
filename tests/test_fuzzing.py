import random

from fuzzing import exercise, mutated, seed_scripts


def test_mutated_scripts_are_refused_with_a_place_or_survive_a_round_trip():
    pick, scripts = random.Random(0), seed_scripts()
    # Without its comment and imports, more of each script's mutations fall on the script.
    scripts = [script[script.index("@") :] for script in scripts]
    read = [exercise(mutated(scripts, pick), check=run % 4 != 0) for run in range(3_000)]
    assert 100 < sum(read) < 2_900
