"""How often weak_slices finds a planted slice, and how often it lists one where there is none.

python benchmarks/false_alarms.py [TABLES]
"""

import sys

import loc_metrics as lm
from generators import PLANTED, sliced_table

BY = list("abcdefgh")
SEARCHES = {
    "accuracy": {},
    "accuracy against a baseline": {"baseline": "old"},
    "precision against a baseline": {"baseline": "old", "metric": "precision", "label": 1},
}


def main(tables):
    wanted = [" AND ".join(f"{name} = {value}" for name, value in PLANTED.items())]
    print("| Search | Columns | Lists the planted slice alone | Lists anything without one |")
    for name, options in SEARCHES.items():
        for is_correlated in (False, True):
            found = alarms = 0
            for seed in range(tables):
                weak, sound = (
                    lm.weak_slices(
                        sliced_table(200_000, seed, rate, is_correlated), by=BY, **options
                    )
                    for rate in (0.6, 0.1)
                )
                found += weak["slice"].to_list() == wanted
                alarms += sound.height > 0
            kind = "correlated" if is_correlated else "independent"
            print(f"| {name} | {kind} | {found / tables:.1%} | {alarms / tables:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
