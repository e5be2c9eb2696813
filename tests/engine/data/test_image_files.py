"""Image files as people have them: transparent, in other formats, turned, hidden, huge or oddly named."""

import os
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import image, image_folders, prepared, rows_of

from trainreel.engine import InputError, train
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.readers.folders import listing
from trainreel.engine.data.readers.images import decoding, read_unlabelled
from trainreel.engine.data.reading import Reading

RAW = {"data.validation_fraction": 0, "data.scale": "none"}
STROKE = np.pad(np.ones((1, 8), np.uint8), [(3, 4), (0, 0)])
FIRST_RULES = Reading(rules=1)


def drawing(name, level, mode="RGBA", stroke=STROKE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if mode == "P":
        picture = Image.fromarray(stroke).convert("P")
        picture.putpalette([level] * 6)
        picture.save(name, transparency=0)
    else:
        Image.fromarray(np.dstack([np.full_like(stroke, level), 255 * stroke])).convert(mode).save(name)


def drawings(first, second, mode="RGBA", suffix="png"):
    drawing(f"p/h/1.{suffix}", first, mode)
    drawing(f"p/v/1.{suffix}", second, mode, STROKE.T.copy())
    return "p"


def pixels(source):
    return source.shards[0].arrays["images"].head()


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", "png"), ("LA", "png"), ("P", "png"), ("RGBA", "tif")])
@pytest.mark.parametrize(
    ("first", "second", "background", "level"), [(0, 0, "white", 255), (255, 255, "black", 0), (0, 255, "grey", 128)]
)
def test_strokes_on_transparency_show(mode, suffix, first, second, background, level):
    data = prepared(drawings(first, second, mode, suffix), RAW)
    expected = [np.where(STROKE, first, level).tolist(), np.where(STROKE.T, second, level).tolist()]
    assert rows_of(data)[0][:, 0].tolist() == expected
    assert f"transparency on {background}" in data.description.preprocessing.image.in_words()
    assert not [finding for finding in data.description.findings if finding.kind == "background" and finding.is_warning]


def test_a_background_that_hides_the_drawings_is_warned_of_with_its_cure():
    settings = RAW | {"data.background": "black"}
    data = prepared(drawings(0, 0), settings)
    [warning] = [finding for finding in data.description.findings if finding.kind == "background"]
    assert (warning.is_warning, rows_of(data)[0].max()) == (True, 0)
    assert rows_of(prepared("p", settings | warning.remedies[0].changes))[0].max() == 255


def test_a_stored_run_keeps_black_and_new_drawings_that_vanish_on_it_are_named():
    source = read_source(drawings(0, 0), FIRST_RULES)
    stored = ImageRule(**source.image.model_dump(exclude={"background"}))
    assert (stored, pixels(source).max()) == (source.image, 0)
    [warning] = read_unlabelled(Path("p"), stored).findings
    assert "1.png are drawn in black on transparency" in warning.text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("1.webp", {"lossless": True}),
        ("1.jpg", {"format": "WEBP", "lossless": True}),
        ("1.GIF", {}),
        ("1.pgm", {}),
        ("1.avif", {"quality": 100}),
        ("1.jfif", {"quality": 100}),
    ],
)
def test_images_are_read_by_their_content(name, options):
    image(f"p/a/{name}", 200 * STROKE, **options)
    image("p/b/1.png", 200 * STROKE)
    found, plain = rows_of(prepared("p", RAW))[0]
    assert found == pytest.approx(plain, abs=3)


def test_a_stored_run_goes_on_skipping_the_formats_that_it_skipped():
    image(f"{image_folders()}/dark/more.webp", STROKE)
    assert [len(pixels(read_source("pictures", rules))) for rules in (FIRST_RULES, Reading())] == [16, 17]


def test_only_an_animations_first_frame_is_read_and_it_says_so():
    image("p/a/1.gif", 200 * STROKE, save_all=True, append_images=[Image.fromarray(200 * STROKE.T)])
    image("p/b/1.png", 200 * STROKE)
    data = prepared("p", RAW)
    assert rows_of(data)[0][0].tolist() == rows_of(data)[0][1].tolist()
    assert "Only the first frame of an animation is read: a/1.gif." in data.description.warnings


def exif_after_the_pixels(path):
    content = path.read_bytes()
    start = content.index(b"eXIf") - 4
    stop = start + 12 + int.from_bytes(content[start : start + 4])
    path.write_bytes(content[:start] + content[stop:-12] + content[start:stop] + content[-12:])


@pytest.mark.parametrize("kind", ["MPO", "PNG", "late PNG", "WEBP", "TIFF", "AVIF"])
def test_the_automatic_size_is_that_of_the_upright_photo(kind):
    exif = Image.Exif()
    exif[274] = 6
    half = np.kron([[0, 255]], np.ones((16, 16))).astype(np.uint8)
    more = {"save_all": True, "append_images": [Image.fromarray(half)]} if kind == "MPO" else {}
    for label in "ab":
        image(f"p/{label}/1.jpg", half, format=kind.split()[-1], exif=exif, **more)
        if kind == "late PNG":
            exif_after_the_pixels(Path(f"p/{label}/1.jpg"))
    upright = pixels(read_source("p", Reading()))[0, 0]
    assert upright.shape == (32, 16)
    assert upright[[2, 29], 8] == pytest.approx([0, 255], abs=3)
    if kind == "MPO":
        assert pixels(read_source("p", FIRST_RULES)).shape[2:] == (16, 32)


def test_whatever_is_skipped_is_named_in_training_and_in_new_data():
    image(f"{image_folders()}/.old/0.png", STROKE)
    for name in ("dark/photo.heic", "dark/IMG_1", "notes.txt", "dark/._0.png", ".DS_Store"):
        Path("pictures", name).write_text("x")
    Path("pictures/.git").mkdir()
    source = read_source("pictures", Reading())
    for findings in (source.findings, read_unlabelled(Path("pictures"), source.image).findings):
        assert [(finding.text.partition(": ")[2], finding.is_warning) for finding in findings] == [
            (".old.", True),
            ("dark/IMG_1 and dark/photo.heic.", True),
            ("notes.txt.", False),
        ]


def png_header(name, side):
    """A PNG that says it is large, and has no pixels to decode."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT", b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")  # pytest drops the reader's own filter
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_huge_image_is_refused_by_its_header(side):
    png_header(f"{image_folders()}/dark/map.png", side)
    with pytest.raises(InputError, match=r"map\.png has over 65 million pixels"):
        prepared("pictures")


def test_a_stored_run_has_no_limit_on_pixels(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    assert pixels(read_source(str(image_folders()), FIRST_RULES)).shape == (16, 3, 10, 16)


def test_the_limits_on_pages_depth_and_files_are_refused(monkeypatch):
    image("p/a/1.tif", STROKE, save_all=True, append_images=[Image.fromarray(STROKE)] * 512)
    with pytest.raises(InputError, match="over 512 pages"):
        prepared("p")
    image(f"{image_folders()}/dark/{'d/' * 8}1.png", STROKE)
    with pytest.raises(InputError, match="over 8 folders deep"):
        prepared("pictures")
    image(f"only_deep/dark/{'d/' * 8}1.png", STROKE)
    with pytest.raises(InputError, match="over 8 folders deep"):
        prepared("only_deep")
    monkeypatch.setattr(listing, "MAX_FILES", 10)
    with pytest.raises(InputError, match="over 10 files"):
        prepared("pictures")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_names_that_are_not_utf8_work_inside_a_folder_and_are_named_as_the_cause_in_its_path():
    odd = os.fsdecode(b"caf\xe9")
    image(f"{image_folders(classes=(odd, 'tea'))}/tea/{odd}.png", STROKE)
    train("pictures", "a.reel", {"stop.max_steps": 1})
    source = read_source("pictures", Reading())
    assert {"caf\\xe9/0.png", "tea/caf\\xe9.png"} < set(source.shards[0].files)
    Path("tables").mkdir()
    Path(f"tables/{odd}.csv").write_text("a,b\n1,2\n3,4\n")
    for location in (f"pictures/{odd}", f"tables/{odd}.csv", "tables"):
        with pytest.raises(InputError, match=r"caf\\xe9\S* is not UTF-8.*Rename"):
            prepared(location)
