"""The Data stage: what the data holds, what was understood of it, and the means to correct that."""
