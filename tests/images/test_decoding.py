import struct

import numpy as np
import pytest

pytest.importorskip("PIL")

from PIL import Image

from wordgraft.images.decoding import UnreadablePhotoError, read_photo

RAMP = np.tile(np.linspace(0, 255, 32).astype(np.uint8), (16, 1))
GRAY = Image.fromarray(RAMP)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.jpg", GRAY),
        ("cmyk.jpg", GRAY.convert("RGB").convert("CMYK")),
        ("palette.png", GRAY.convert("P")),
        ("alpha.png", GRAY.convert("RGBA")),
        ("grey-alpha.png", GRAY.convert("LA")),
        ("16-bit.png", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("colour.webp", GRAY.convert("RGB")),
        ("colour.avif", GRAY.convert("RGB")),
        ("lab.tif", GRAY.convert("RGB").convert("LAB")),
        ("16-bit.pgm", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("big-endian.tif", Image.fromarray((RAMP.astype(np.uint16) * 256).astype(">u2"))),
        ("12-in-16-bit.png", Image.fromarray(RAMP.astype(np.uint16) * 16)),
        ("8-in-16-bit.png", Image.fromarray(RAMP.astype(np.uint16))),
        ("8-in-32-bit.tif", GRAY.convert("I")),
        ("16-in-32-bit.tif", Image.fromarray(RAMP.astype(np.int32) * 257)),
        ("32-bit.tif", Image.fromarray(RAMP.astype(np.int32) << 23)),
        ("float-to-1.tif", Image.fromarray(RAMP / np.float32(255))),
        ("float-overshooting.tif", Image.fromarray(RAMP / np.float32(250) - np.float32(0.01))),
        ("float-to-255.tif", GRAY.convert("F")),
        ("float-to-65535.tif", Image.fromarray(RAMP * np.float32(257))),
    ],
)
def test_read_photo_converts_every_mode_to_rgb(tmp_path, name, image):
    options = {} if name.endswith(".tif") else {"quality": 100}
    image.save(tmp_path / name, **options)
    photo = np.asarray(read_photo(str(tmp_path / name)))
    np.testing.assert_allclose(photo, np.dstack([RAMP] * 3).astype(int), atol=4)


def test_read_photo_handles_unsigned_32_bit_pixels(tmp_path):
    path = tmp_path / "unsigned.tif"
    Image.fromarray((RAMP.astype(np.uint32) << 24).view(np.int32)).save(path)
    signed, unsigned = (struct.pack("<HHII", 339, 3, 1, kind) for kind in (2, 1))
    path.write_bytes(path.read_bytes().replace(signed, unsigned))
    np.testing.assert_allclose(np.asarray(read_photo(str(path)))[..., 0], RAMP.astype(int), atol=1)


@pytest.mark.parametrize("values", [[-1, 1], [0, 3], [0, 1e9], [0, np.nan], [0, np.inf]])
def test_read_photo_rejects_unknown_pixel_scale(tmp_path, values):
    Image.fromarray(np.array([values], np.float32)).save(tmp_path / "depth.tif")
    with pytest.raises(UnreadablePhotoError, match="scale"):
        read_photo(str(tmp_path / "depth.tif"))


def test_read_photo_composites_on_white(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "alpha.png")
    Image.new("P", (4, 4), 0).save(tmp_path / "palette.png", transparency=0)
    Image.new("I;16", (4, 4), 700).save(tmp_path / "16-bit.png", transparency=700)
    for path in tmp_path.iterdir():
        assert np.asarray(read_photo(str(path))).min() == 255


def test_read_photo_applies_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    GRAY.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=100)
    photo = np.asarray(read_photo(str(tmp_path / "a.jpg")))
    np.testing.assert_allclose(photo[..., 0], RAMP.astype(int), atol=4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_read_photo_tolerates_corrupt_exif(tmp_path, suffix):
    def read_with(*entries, start=b"II*\0\x08\0\0\0"):
        fields = b"".join(struct.pack("<HHIi", *entry) for entry in entries)
        exif = b"Exif\0\0" + start + struct.pack("<H", len(entries)) + fields + bytes(4)
        GRAY.save(tmp_path / f"a{suffix}", exif=exif)
        return np.asarray(read_photo(str(tmp_path / f"a{suffix}")))

    rotated = (0x0112, 3, 1, 6)
    upright = read_with(rotated)
    assert upright.shape == (32, 16, 3)
    negative_width = (0x0100, 9, 1, -5)
    text_as_resolution = (0x011A, 2, 4, 0x414141)
    pointer_to_nowhere = (0x8769, 9, 1, -9)
    for corrupt_entry in (negative_width, text_as_resolution, pointer_to_nowhere):
        np.testing.assert_array_equal(read_with(rotated, corrupt_entry), upright)
    np.testing.assert_array_equal(read_with(rotated, start=b"not TIFF"), read_with())


def test_read_photo_reports_failure_reason(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "page.jpg").write_text("<html>")
    Image.new("L", (1, 9000)).save(tmp_path / "strip.png")
    GRAY.save(tmp_path / "program.jpg", "EPS")
    reasons = {"cut.jpg": "truncated", "page.jpg": "not an image", "strip.png": "strip"}
    for name, reason in (
        reasons | {"absent.jpg": "No such file", "program.jpg": "PostScript"}
    ).items():
        with pytest.raises(UnreadablePhotoError, match=reason):
            read_photo(str(tmp_path / name))
