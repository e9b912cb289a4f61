"""The refusal of one image, and the limit on its size."""

MAX_PIXELS = 250_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"


class UnreadableImage(Exception):
    """This one image cannot be used; the message is the reason. Never a failure of storage."""
