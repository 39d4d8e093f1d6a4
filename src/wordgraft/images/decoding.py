"""Decodes a photo to 8-bit RGB, with EXIF rotation applied and a white background."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

# Models scale the short side up, which would turn a thinner strip into gigabytes.
MAX_ASPECT_RATIO = 200
# Files with more than 8 bits a pixel do not store the white level. These are the common ones.
INTEGER_WHITE_LEVELS = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**16 - 1, 2**24 - 1, 2**31 - 1, 2**32 - 1)
FLOAT_WHITE_LEVELS = (1, 2**8 - 1, 2**16 - 1)
# Resampling can leave float pixels outside the range by this fraction.
FLOAT_OVERSHOOT = 0.2
# If the maximum is below this fraction of the white level, the scale counts as unknown.
MIN_PEAK_FRACTION = 1 / 16


class UnreadablePhotoError(Exception):
    """A photo cannot be decoded. The message is the reason."""


def read_photo(path: str) -> Image.Image:
    """Decode the photo at `path`, or raise UnreadablePhotoError."""
    try:
        with Image.open(path) as image:
            _check_before_decoding(image)
            image.load()
            # Pillow rotates first and then rewrites the metadata, which fails if that is corrupt.
            with suppress(Exception):
                ImageOps.exif_transpose(image, in_place=True)
            return _convert_to_rgb(image)
    except UnidentifiedImageError:
        raise UnreadablePhotoError("not an image, or in an unknown format") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types on corrupt files.
        raise UnreadablePhotoError(getattr(error, "strerror", None) or str(error)) from None


def _check_before_decoding(image: Image.Image) -> None:
    if image.format == "EPS":
        raise ValueError("PostScript, which is a program and is not run")
    if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
        raise ValueError(f"only a strip of {image.width} by {image.height} pixels")


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _convert_to_8_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _convert_to_8_bits(image: Image.Image) -> Image.Image:
    """Rescale to 8 bits. Pillow would clip, which makes 16-bit images white and floats black."""
    values = np.asarray(image)
    if values.dtype == np.int32 and _is_unsigned_tiff(image):
        values = values.view(np.uint32)
    gray = (
        np.clip(values * np.float32(255 / _infer_white_level(values)), 0, 255)
        .round()
        .astype(np.uint8)
    )
    if "transparency" in image.info:
        gray[values == image.info["transparency"]] = 255
    return Image.fromarray(gray)


def _is_unsigned_tiff(image: Image.Image) -> bool:
    """Check the sample format, since Pillow reads all 32-bit integers as signed."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    return bool(image.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT, (1,)) == (1,))


def _infer_white_level(values: np.ndarray) -> int:
    """Return the white level of the narrowest common range that contains `values`."""
    lowest = float(values.min())
    highest = float(values.max())
    is_float = values.dtype.kind == "f"
    levels = FLOAT_WHITE_LEVELS if is_float else INTEGER_WHITE_LEVELS
    overshoot = FLOAT_OVERSHOOT if is_float else 0
    for white in levels:
        fits = -overshoot * white <= lowest and highest <= (1 + overshoot) * white
        if fits and (white == levels[0] or highest >= MIN_PEAK_FRACTION * white):
            return white
    raise ValueError(f"pixels from {lowest:g} to {highest:g}, on an unknown scale")
