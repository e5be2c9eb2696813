"""Addresses, and an other side that is broken or hostile."""

import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from piped_ssh import watched_header

from trainreel.engine import InputError
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import Outcome
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.tables import row_checksum
from trainreel.engine.progress import ignore_progress
from trainreel.engine.remote import connection, protocol
from trainreel.engine.remote.address import Address, checked_command
from trainreel.engine.remote.connection import LinkDown, ssh_arguments, why_not_started
from trainreel.engine.remote.fetching import fetch_export, fetch_file
from trainreel.engine.remote.mirror import Mirror
from trainreel.engine.remote.protocol import GREETING, Row

ADDRESS = "ssh://box/a.reel"
NOTHING_NEW = {"changed": [], "removed": [], "has_more": False}


@pytest.mark.parametrize(
    ("text", "arguments", "path"),
    [
        ("ssh://box/a/$(b) c%20#?.reel", ["--", "box"], "/a/$(b) c%20#?.reel"),
        ("ssh://ada@lab.org@box.lab:22/~/a.reel", ["-l", "ada@lab.org", "-p", "22", "--", "box.lab"], "~/a.reel"),
        ("ssh://[::1]:2222/a.reel", ["-p", "2222", "--", "::1"], "/a.reel"),
    ],
)
def test_an_address_becomes_arguments_without_its_path(text, arguments, path):
    address = Address.parse(text)
    assert (str(address), address.path) == (text, path)
    assert ssh_arguments(address, "trainreel", may_ask=True)[-len(arguments) - 1 :] == [*arguments, "trainreel serve"]
    assert "BatchMode=yes" in ssh_arguments(address, "trainreel", may_ask=False)


@pytest.mark.parametrize(
    "rest",
    [
        *("-oProxyCommand=x/a", "-l@box/a", "ada@-box/a", "b`x`/a", "$(x)@box/a", "b x/a", "[-x]/a", "/a"),
        *("box:0/a", "box:99999/a", "box:~/a", "box", "box/", "box/~", "box/a/", "box/a\nb", "box/" + "a" * 5000),
    ],
    ids=lambda rest: rest[:20],
)
def test_a_bad_address_is_refused_with_the_form_to_use(rest):
    with pytest.raises(InputError, match="ssh://"):
        Address.parse(f"ssh://{rest}")


def test_a_password_is_not_repeated_and_a_command_is_no_option():
    with pytest.raises(InputError, match="cannot hold a password") as refusal:
        Address.parse("ssh://ada:secret@box/a.reel")
    assert "secret" not in str(refusal.value)
    with pytest.raises(InputError, match="is not a command"):
        checked_command("-oProxyCommand=x")


@pytest.mark.parametrize(
    ("status", "said", "message"),
    [
        (255, b"@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @\nHost key verification failed.", "has changed"),
        (2, b"Error: No such command 'serve'.", "too old"),
        (1, b"Traceback\nModuleNotFoundError: \x1b[2Jnumpy", "It said: “ModuleNotFoundError: \\u001b[2Jnumpy”"),
    ],
)
def test_a_start_that_fails_is_explained_and_not_tried_again(status, said, message):
    error = why_not_started("box", "trainreel", status, said)
    assert message in str(error)
    assert not isinstance(error, LinkDown)


def test_with_no_ssh_the_message_says_to_install_it(connect, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="no ssh on this computer's PATH"):
        connect(ADDRESS)


def frame(body, checksum=None):
    return struct.pack(">II", len(body), zlib.crc32(body) if checksum is None else checksum) + body


def message(head, payload=b""):
    protocol.send(stream := io.BytesIO(), head, payload)
    return stream.getvalue()


def block(first=1, count=3, values=3, mean="plain"):
    metrics = {"loss": Series(np.ones(values), np.ones(values), mean)}
    return MetricBlock(first, np.ones(count), np.ones(count), metrics).to_bytes()


def news(change=(), extra=b"", **tables):
    """A message with a sound run of three steps, but for the tables given, each as (step, body)."""
    rows = {
        "headers": (0, watched_header().model_dump_json().encode()),
        "outcomes": (0, Outcome(steps=3, tally=(0, 0, 0)).model_dump_json().encode()),
        "labels": (0, b"{}"),
        "metrics": (3, block()),
    }
    payload = bytearray()
    for table, (step, body) in filter(lambda item: item[1], (rows | tables).items()):
        protocol.pack_rows(payload, 1, table, [Row(step, 0, row_checksum(table, 1, step, 0, body), body)])
    changed = {"run": 1, "is_live": False, "kept": [0] * 7, "snapshots": None} | dict(change)
    return message(NOTHING_NEW | {"changed": [changed]}, payload + extra)


def row(table=0, run=1, size=1):
    return struct.pack(">BqqIII", table, run, 0, 0, 0, size) + b"x"


def saying(first, greeting=GREETING, **answers):
    """An other side that answers first with these bytes, and then by what it is asked."""

    def other_side(read, out):
        out.write(greeting)
        protocol.receive(read)
        out.write(first)
        while True:
            out.write(answers.get(protocol.receive(read)[0]["ask"], message(NOTHING_NEW)))

    return other_side


def test_a_sound_message_is_taken_after_a_login_scripts_text(ssh, connect):
    ssh.other_side = saying(message({"is_working": True}) + news(), b"Welcome!\xff no line end" + GREETING)
    assert len(Reel(connect(ADDRESS).mirror.path).history(1).steps) == 3


HOSTILE = {
    "a frame of 4,294,967,295 bytes": b"\xff" * 8,
    "a frame of 0 bytes": bytes(8),
    "fails its checksum": frame(bytes(8) + b"{}", 1),
    "not JSON": frame(bytes(8) + b"[" * 100_000),
    "not a JSON object": frame(bytes(8) + b"[]"),
    "more than 2.0 GB": frame(struct.pack(">Q", 2**40) + b"{}"),
    "a frame of 3 bytes": frame(struct.pack(">Q", 2) + b"{}") + frame(b"abc"),
    "news that cannot": news({"run": "../1"}),
    "news that cannot be": message(NOTHING_NEW | {"removed": list(range(1, 20_000))}),
    "cut short": news(extra=row(size=99)),
    "unknown table": news(extra=row(table=7)),
    "did not announce": news(extra=row(run=2)),
    "fail their checksum": news(extra=row()),
    "without some of its edits": news({"kept": [0, 0, 0, 5, 0, 0, 0]}),
    "one row of labels": news(labels=None),
    "headers of run 1 that cannot": news(headers=(0, b'{"kind": "trained"}')),
    "headers of run 1 that": news(headers=(0, watched_header(settings={"x": 1}).model_dump_json().encode())),
    "notes of run 1 that cannot": news(notes=(1, json.dumps({"step": "x"}).encode())),
    "metrics of run 1 that cannot": news(metrics=(3, b"\x80\x04pickle")),
    "do not fit": news(metrics=(3, block(values=2))),
    "do not fit their": news(metrics=(3, block(mean="eval"))),
    "a gap": news(metrics=(3, block(first=2))),
    "than it says": news(metrics=None),
    "than it says it has": news(notes=(1, b'{"step": 1, "text": ""}')),
}


@pytest.mark.parametrize("complaint", HOSTILE)
def test_what_no_trainreel_sends_is_refused_and_none_of_it_is_kept(ssh, connect, complaint):
    ssh.other_side = saying(HOSTILE[complaint])
    with pytest.raises(InputError, match=f"box sent .*{complaint}.*, which was refused"):
        connect(ADDRESS)
    mirror = Mirror(Address.parse(ADDRESS))
    assert Reel(mirror.path).run_ids() == []
    mirror.close()


@pytest.mark.parametrize(
    ("greeting", "complaint"),
    [
        (b"\ntrainreel-protocol 2\n", "Upgrade the Trainreel here"),
        (b"\ntrainreel-protocol 0\n", "Upgrade the Trainreel there"),
        (b"fortune " * 9000, "printed more than 64 KB before Trainreel started there, beginning “fortune"),
        (GREETING, "box has not answered for"),
    ],
    ids=["newer", "older", "chatter", "silence"],
)
def test_another_version_endless_text_and_silence_are_explained(ssh, connect, monkeypatch, greeting, complaint):
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.05)
    ssh.other_side = saying(b"", greeting)
    with pytest.raises(InputError, match=complaint):
        connect(ADDRESS)


@pytest.mark.parametrize(
    ("name", "sizes", "complaint"),
    [
        ("mine.onnx", [4, 4], "other files than were asked for"),
        ("mine.onnx", [3], "another size than it announced"),
        ("mine.onnx", [2**50], "list of files that cannot be understood"),
        ("mine.reel", [4], r"mine\.reel is not a Trainreel experiment"),
    ],
)
def test_a_fetch_that_is_not_what_was_asked_for_replaces_nothing(ssh, connect, name, sizes, complaint):
    ssh.other_side = saying(news(), look=message({"sizes": sizes, "name": "other"}), take=message({}, b"junk"))
    link, out = connect(ADDRESS), Path(name)
    out.write_text("mine")
    fetch = fetch_file if name.endswith(".reel") else lambda *given: fetch_export(link, 1, out, "last", given[-1])
    with pytest.raises(InputError, match=complaint):
        fetch(link, out, ignore_progress)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]
