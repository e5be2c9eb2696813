"""The .reel file and what it records. Importable without torch."""
