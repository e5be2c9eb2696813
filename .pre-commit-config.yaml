# The static checks of `python packaging/bootstrap.py test`, with the pinned tools in .venv.
# `language: python` only provides a `python` command, which not every system has.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: python packaging/bootstrap.py check lint
        language: python
        files: \.(py|spec|toml)$
        pass_filenames: false
      - id: ruff-format
        name: ruff format
        entry: python packaging/bootstrap.py check format
        language: python
        files: \.(py|spec|toml|md)$
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: python packaging/bootstrap.py check types
        language: python
        files: \.(py|toml)$
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: python packaging/bootstrap.py check imports
        language: python
        files: \.(py|toml)$
        pass_filenames: false
