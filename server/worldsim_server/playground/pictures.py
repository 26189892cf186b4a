"""Turns a picture, as a camera or an editor saved it, into a world's frame."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from worldsim_client.backend import Pixels

MAX_PICTURE_BYTES = 20_000_000
MAX_PICTURE_PIXELS = 64_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")

_TOO_LARGE = f"That picture has over {MAX_PICTURE_PIXELS // 10**6} megapixels. Save it smaller."


def fitted_picture(data: bytes, like: Pixels) -> Pixels:
    """Upright, cropped about its centre to the shape of `like`, and on that frame's main colour."""
    height, width = like.shape[:2]
    picture = ImageOps.fit(_decoded(data), (width, height), Image.Resampling.BOX)
    colour = tuple(np.median(like, axis=(0, 1)).astype(int).tolist())
    backdrop = Image.new("RGBA", picture.size, colour)
    return np.asarray(Image.alpha_composite(backdrop, picture).convert("RGB"))


def _decoded(data: bytes) -> Image.Image:
    try:
        picture = Image.open(io.BytesIO(data), formats=FORMATS)
        if picture.width * picture.height > MAX_PICTURE_PIXELS:
            raise Image.DecompressionBombError
        return _eight_bit(ImageOps.exif_transpose(picture)).convert("RGBA")
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise ValueError(
            "That file is not a PNG, JPEG, WebP, GIF or BMP picture. Save it as one of those."
        ) from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise ValueError("That picture is damaged or cut short. Save it again.") from error


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Pillow would clip 16-bit grey to white, and not scale it."""
    if not picture.mode.startswith("I"):
        return picture
    return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
