"""The gauge of the machine's load. NVIDIA's library is a mock here: no test reads a real card."""

import sys
from collections import namedtuple
from types import SimpleNamespace

import psutil
import pytest

from trainreel.engine.monitoring.load import LoadGauge

DAY = 24 * 3600


class Age:
    seconds = 0.0

    def __call__(self):
        return self.seconds


def first_reading(device="cpu", waited=(None, None)):
    age = Age()
    gauge = LoadGauge(device, age)
    assert gauge.read_if_due(waited[0]) is None
    age.seconds = 2
    return gauge.read_if_due(waited[1])


class NVMLError(Exception):
    pass


def refuse(*_):
    raise NVMLError


@pytest.fixture
def nvml(monkeypatch):
    """Three like cards. Card n is 10(n + 1)% busy, and has n + 1 GB in use."""
    library = SimpleNamespace(
        NVMLError=NVMLError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=lambda index: index + 1,
        nvmlDeviceGetName=lambda card: "A100",
        nvmlDeviceGetUUID=lambda card: f"GPU-{card}abc",
        nvmlDeviceGetUtilizationRates=lambda card: SimpleNamespace(gpu=10 * card),
        nvmlDeviceGetMemoryInfo=lambda card: SimpleNamespace(used=card * 2**30),
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    return library


def test_a_reading_has_the_shares_since_the_last_one(monkeypatch):
    Times = namedtuple("Times", "user system idle iowait guest")
    monkeypatch.setattr(psutil, "cpu_times", iter([Times(50, 5, 900, 1, 0), Times(52, 6, 904, 2, 2)]).__next__)
    reading = first_reading(waited=(10, 10.5))
    assert 0 < reading.pop("memory_gb") < psutil.virtual_memory().total / 2**30
    assert reading == {"processor": 3 / 8, "data_wait": 0.25}


def test_what_cannot_be_read_is_left_out(monkeypatch):
    def deny():
        raise PermissionError

    monkeypatch.setattr(psutil, "cpu_times", deny)
    assert set(first_reading()) == {"memory_gb"}
    monkeypatch.setattr(psutil, "virtual_memory", deny)
    assert first_reading() is None


def test_a_run_of_days_has_a_few_thousand_readings():
    age = Age()
    gauge, taken = LoadGauge("cpu", age), []
    for age.seconds in [*range(600), *range(600, 5 * DAY, 10)]:
        if gauge.read_if_due(0):
            taken.append(age.seconds)
    assert taken[:3] == [1, 2, 3]
    assert 1500 < len(taken) < 3000


def test_a_pause_is_left_out_of_the_readings():
    age = Age()
    gauge = LoadGauge("cpu", age)
    gauge.read_if_due(0)
    gauge.pause()
    age.seconds = 100
    assert gauge.read_if_due(0) is None
    age.seconds = 102
    assert gauge.read_if_due(1)["data_wait"] == 0.5


@pytest.mark.parametrize(
    ("device", "visible", "card"),
    [
        ("cuda", None, 1),
        ("cuda:2", None, 3),
        ("cuda:0", "2,0", 3),
        ("cuda:1", "2, 0", 1),
        ("cuda", "GPU-2a", 2),
        ("cuda", "GPU-", None),
        ("cuda", "MIG-1abc", None),
        ("cuda", "", None),
        ("cuda:1", "0", None),
        ("cuda:5", None, None),
        ("cpu", None, None),
        ("mps", None, None),
    ],
)
def test_the_card_that_is_read_is_the_one_that_cuda_means(nvml, monkeypatch, device, visible, card):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    reading = first_reading(device)
    assert (reading.get("gpu"), reading.get("gpu_memory_gb")) == (card and card / 10, card)


def test_among_unlike_cards_none_is_read_unless_their_order_is_known(nvml, monkeypatch):
    nvml.nvmlDeviceGetName = lambda card: f"Model {card}"
    assert "gpu" not in first_reading("cuda:1")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert first_reading("cuda:1")["gpu"] == 0.2


def test_a_driver_that_does_not_answer_leaves_the_rest_of_a_reading(nvml, monkeypatch):
    nvml.nvmlDeviceGetUtilizationRates = refuse
    assert set(first_reading("cuda")) - {"processor"} == {"memory_gb", "gpu_memory_gb"}
    nvml.nvmlInit = refuse
    assert set(first_reading("cuda")) - {"processor"} == {"memory_gb"}
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert set(first_reading("cuda")) - {"processor"} == {"memory_gb"}
