"""A text as tokens, with its last parts held out for validation and test."""

import hashlib
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, DataDescription, Preprocessing, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.prepare.splitting import refuse_unfit_shares
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError
from trainreel.engine.files import read_text
from trainreel.engine.progress import ProgressCallback

MAX_BYTES = 256 * 2**20
MAX_WORDS = 10_000
UNKNOWN = "<unk>"
_WORD = re.compile(r"\n|\S+")
_PIECE = 2**20

_Tokenized = tuple[list[str], dict[SplitName, Values]]
"""The vocabulary, and each split as token ids."""


def read_tokens(settings: Reading, on_progress: ProgressCallback) -> PreparedData:
    """Read the text files, build the vocabulary, and return each split as token ids."""
    if settings.task not in ("auto", "language"):
        raise InputError(f"A text trains a language model, not {settings.task}. Set data.task to auto.")
    paths = dict(zip(SPLITS, (settings.path, settings.validation_path, settings.test_path), strict=True))
    if settings.folds != "off":
        raise InputError("A text has no rows to cut into folds. Turn data.folds off, and set data.test_fraction.")
    refuse_unfit_shares(settings, [split for split, path in paths.items() if path])
    texts = {split: _read(Path(path), settings.encoding) for split, path in paths.items() if path}
    tokenize = _character_tokens if settings.tokens == "characters" else _word_tokens
    vocabulary, tokens = tokenize(texts, on_progress)
    length = len(tokens["train"])
    if settings.test_fraction:
        tested = max(round(settings.test_fraction * length), 2)
        tokens["train"], tokens["test"] = np.split(tokens["train"], [-tested])
    if "validation" not in tokens and (held_out := round(settings.validation_fraction * length)):
        tokens["train"], tokens["validation"] = np.split(tokens["train"], [-max(held_out, 2)])
    if len(tokens["train"]) <= settings.window or min(map(len, tokens.values())) < 2:
        raise InputError(
            f"The text has {len(tokens['train']):,} {settings.tokens} to train on, too few for a window of "
            f"{settings.window:,} and its other splits. Use a longer text, or lower data.window."
        )
    findings = []
    if settings.split_seed is not None:
        text = "The split seed has no effect, since a text's last parts are always the ones that are held out."
        findings.append(Finding(kind="split seed", text=text))
    if settings.tokens == "words":
        vocabulary, tokens = _keep_commonest(vocabulary, tokens)
        if rare := sum(int(np.count_nonzero(ids == 0)) for ids in tokens.values()):
            size = len(vocabulary)
            text = f"{rare:,} words are not among the {size:,} commonest in training, and count as {UNKNOWN}."
            findings.append(Finding(kind="rare words", text=text))
    name = Path(str(settings.path)).name
    preprocessing = Preprocessing(
        task="language",
        inputs=(name,),
        target=(name,),
        stored_shape=(settings.window,),
        vocabulary=tuple(vocabulary),
        tokens=settings.tokens,
    )
    digest = hashlib.sha256()
    for split, text in texts.items():
        digest.update(split.encode() + hashlib.sha256(text.encode()).digest())
    rows = {split: len(tokens.get(split, ())) for split in SPLITS}
    fingerprint = digest.hexdigest()
    description = DataDescription(
        preprocessing=preprocessing, rows=rows, findings=tuple(findings), fingerprint=fingerprint
    )
    return PreparedData(description, tokens=tokens)


def join_tokens(tokens: list[str], preprocessing: Preprocessing) -> str:
    return "".join(tokens) if preprocessing.tokens == "characters" else re.sub(" ?\n ?", "\n", " ".join(tokens))


def _read(path: Path, encoding: str) -> str:
    text = read_text(path, MAX_BYTES, encoding)
    if "\0" in text:
        raise InputError(f"{path.name} holds binary data, not text. Choose a text file, or set data.format.")
    return text


def _character_tokens(texts: dict[SplitName, str], on_progress: ProgressCallback) -> _Tokenized:
    vocabulary = sorted(set().union(*texts.values()))
    number = np.zeros(0x110000, np.int32)
    number[[ord(name) for name in vocabulary]] = np.arange(len(vocabulary))
    tokens = {}
    for split, text in texts.items():
        pieces = [np.zeros(0, np.int32)]
        for start in range(0, len(text), _PIECE):
            on_progress("Reading the text", start / len(text))
            pieces.append(number[np.frombuffer(text[start : start + _PIECE].encode("utf-32-le"), "<u4")])
        tokens[split] = np.concatenate(pieces)
    return vocabulary, tokens


def _word_tokens(texts: dict[SplitName, str], on_progress: ProgressCallback) -> _Tokenized:
    """Cut each text at white space. The end of a line is a word too."""
    number = {UNKNOWN: 0}
    tokens = {}
    for split, text in texts.items():
        found = _WORD.finditer(text)
        pieces = [np.zeros(0, np.int32)]
        while words := list(islice(found, _PIECE // 16)):
            on_progress("Reading the text", words[0].start() / len(text))
            pieces.append(np.array([number.setdefault(word[0], len(number)) for word in words], np.int32))
        tokens[split] = np.concatenate(pieces)
    return list(number), tokens


def _keep_commonest(vocabulary: list[str], tokens: dict[SplitName, Values]) -> _Tokenized:
    """Keep the commonest words of the training text, and turn all others into `UNKNOWN`, whose id is 0."""
    counts = Counter(dict(enumerate(np.bincount(tokens["train"]).tolist())))
    del counts[0]
    kept = [0, *(word for word, count in counts.most_common(MAX_WORDS - 1) if count)]
    number = np.zeros(len(vocabulary), np.int32)
    number[kept] = np.arange(len(kept))
    return [vocabulary[word] for word in kept], {split: number[ids] for split, ids in tokens.items()}
