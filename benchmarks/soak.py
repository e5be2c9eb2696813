"""Kills trained runs, watched loops and sweeps at random moments, and checks that nothing stored is lost.

python benchmarks/soak.py [KILLS] [SEED]

KILLS is the number for trained runs. Watched loops get half as many kills and sweeps a fifth, since each of theirs
takes longer. Each part can also be run by itself: soak_training.py, soak_watching.py and soak_sweeps.py.
"""

import math
import sys

import soak_sweeps
import soak_training
import soak_watching

KILL_SHARES = {soak_training.main: 1.0, soak_watching.main: 0.5, soak_sweeps.main: 0.2}


def main(kills: str = "100", seed: str = "0") -> None:
    for soak, share in KILL_SHARES.items():
        soak(str(math.ceil(int(kills) * share)), seed)
        sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
