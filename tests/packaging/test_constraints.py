"""packaging/constraints.txt pins every package that the tests install."""

import tomllib
from importlib.metadata import PackageNotFoundError, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from samples import ROOT

LEFT_TO_TORCH = ("cuda-", "nvidia-", "triton")


def pins():
    lines = (ROOT / "packaging" / "constraints.txt").read_text().splitlines()
    return [Requirement(line) for line in lines if line and not line.startswith("#")]


def direct_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [Requirement(text) for text in project["dependencies"] + project["optional-dependencies"]["test"]]


def requirements_of(package, extra):
    """Return what an installed package needs on this system."""
    try:
        declared = [Requirement(text) for text in requires(package) or ()]
    except PackageNotFoundError:  # the engine's tests also run without Qt
        return []
    return [needed for needed in declared if needed.marker is None or needed.marker.evaluate({"extra": extra})]


def installed_for_tests():
    seen = set()
    waiting = direct_requirements()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen and not name.startswith(LEFT_TO_TORCH):
                seen.add((name, extra))
                waiting += requirements_of(name, extra)
    return {name for name, _ in seen}


def test_every_package_that_the_tests_install_is_pinned():
    installed = installed_for_tests()
    assert "mpmath" in installed  # by way of torch and sympy
    assert installed - {canonicalize_name(pin.name) for pin in pins()} == set()


def test_each_pin_is_one_version_that_every_system_can_have():
    for pin in pins():
        [specifier] = pin.specifier
        assert specifier.operator == "==", pin
        assert "+" not in specifier.version, pin  # a local version, such as +cpu, is not on PyPI
