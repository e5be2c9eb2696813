"""The recipe: every setting, declared once. Importable without torch."""
