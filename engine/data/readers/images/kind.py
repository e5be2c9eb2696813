"""Which files are images, going by their names."""

from dataclasses import replace

from trainreel.engine.data.readers.folders.listing import FileKind

IMAGE_FILES = FileKind(
    plural="images",
    formats="PNG, JPEG, WebP, AVIF, GIF, BMP, TIFF or PPM",
    suffixes=(
        *(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"),
        *(".jfif", ".jpe", ".mpo", ".webp", ".avif", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"),
    ),
)
RULES_1_FILES = replace(IMAGE_FILES, suffixes=(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"))

is_image = IMAGE_FILES.matches
