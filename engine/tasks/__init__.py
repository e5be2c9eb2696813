"""One class for each kind of problem: its step, its loss, its metrics, and how outputs become answers."""
