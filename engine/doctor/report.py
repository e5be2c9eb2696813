"""The doctor's report: versions, devices, and how each device's checks came out."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import torch

from trainreel.engine.devices.choosing import kind_of, present_devices, why_unusable
from trainreel.engine.doctor.checks import CHECKS, CheckResult, DeviceChecks
from trainreel.engine.errors import Cancelled, byte_size, explain

_SECONDS = 50
"""No more work begins after this long, so that the answer comes within a minute of starting Python."""
_OUT_OF_TIME = "time ran out. Run this again, since what has been compiled so far is kept"
_PACKAGES = ("numpy", "PySide6-Essentials", "pyqtgraph")


@dataclass(frozen=True)
class DeviceReport:
    """One device, and its findings by the title of each check. One that cannot be used has a `problem` instead."""

    name: str
    description: str
    problem: str
    findings: dict[str, CheckResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    """All that the doctor found."""

    versions: dict[str, str]
    devices: list[DeviceReport]

    def count(self, status: str) -> int:
        return sum(finding.status == status for device in self.devices for finding in device.findings.values())

    @property
    def verdict(self) -> str:
        counts = ", ".join(f"{self.count(status)} {status}" for status in ("passed", "failed", "skipped"))
        unused = "".join(f" {device.name} cannot be used." for device in self.devices if device.problem)
        advice = " Paste all of this into a bug report." if self.count("failed") else ""
        return f"Checks: {counts}.{unused}{advice}"

    def as_json(self) -> dict[str, Any]:
        devices = [
            {
                "name": device.name,
                "description": device.description,
                "problem": device.problem or None,
                "checks": [{"title": title, **finding._asdict()} for title, finding in device.findings.items()],
            }
            for device in self.devices
        ]
        return {"versions": self.versions, "devices": devices}


def examine_machine(on_line: Callable[[str], None]) -> Report:
    """Check every device, and give `on_line` each line of the report, but for the verdict, as soon as it is known."""
    deadline, report = monotonic() + _SECONDS, Report(_versions(), [])
    for name, text in report.versions.items():
        on_line(f"{name:<20}{text}")
    with TemporaryDirectory() as folder:
        for name in present_devices():
            device, problem = torch.device(name), why_unusable(name)
            report.devices.append(entry := DeviceReport(name, "" if problem else _description(device), problem))
            on_line(f"\n{name}: {problem or entry.description}")
            for title, check in {} if problem else CHECKS.items():
                finding = entry.findings[title] = _result_of(check, DeviceChecks(device, Path(folder), deadline))
                on_line(f"  {finding.status.upper():<9}{title}\n{'':<11}({finding.detail.rstrip('.')})")
    on_line("")
    return report


def _versions() -> dict[str, str]:
    versions = {
        "Trainreel": version("trainreel"),
        "System": platform.platform(),
        "Python": platform.python_version(),
        "PyTorch": str(torch.__version__),
    }
    for package in _PACKAGES:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            versions[package] = "not found"
    return versions


def _description(device: torch.device) -> str:
    kind = kind_of(device)
    return f"{kind.describe(device)}, {byte_size(kind.memory(device))} of memory"


def _result_of(check: Callable[[DeviceChecks], CheckResult], checks: DeviceChecks) -> CheckResult:
    try:
        return check(checks)
    except Cancelled:
        return CheckResult("skipped", _OUT_OF_TIME)
    except Exception as error:
        return CheckResult("failed", explain(error))
