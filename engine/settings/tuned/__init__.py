"""The tuned preset: plain rules from the shape of the data to ordinary settings. Importable without torch."""
