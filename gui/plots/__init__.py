"""The live curves, and the small chart that the analysis tabs draw with."""
