"""The dense SIFT descriptor of the LLC authors' release (Wang et al., CVPR 2010).

Their codebook fits only this descriptor, which differs from VLFeat's at every step.

1. The gradient (gx, gy) is the correlation of the zero-padded image with the finite differences
   of a 5 × 5 Gaussian of σ = 0.8, scaled so that their absolute values sum to 2. The Gaussian is
   separable, and so are its differences.
2. Orientation a of 8 responds with |g| · max(cos(θ − aπ/4), 0)⁹. The cosine is the product of
   g / |g| with the orientation's direction, so the angle θ is never needed.
3. A patch is 4 × 4 bins, and the grid of patches is centred in the image. A pixel's weight in a
   bin falls linearly from the bin's centre to 0 one bin away, and stops at the patch's edge.
   For bins of 4 px::

       pixel        0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15
       bin centres    1.5         5.5         9.5        13.5
       8 · weight   5  7  7  5  3  1                                    first bin
                          1  3  5  7  7  5  3  1                        second bin

4. A descriptor of norm 1 or more is normalised, clipped at 0.2 and normalised again. A weaker
   one is only clipped, so flat patches stay near zero.

The element index is orientation + 8·row + 32·column, and patches are listed with y running
fastest: both are MATLAB's order.
"""

import cv2
import numpy as np

from ..machine.jit import summing_kernel

BINS = 4
ORIENTATIONS = 8
LENGTH = BINS * BINS * ORIENTATIONS
CLIP = 0.2
GRADIENT_SIGMA_PX = 0.8

_ANGLES = np.arange(ORIENTATIONS) * 2 * np.pi / ORIENTATIONS
_COSINES = np.cos(_ANGLES).astype(np.float32)
_SINES = np.sin(_ANGLES).astype(np.float32)


def authors_sift(
    image: np.ndarray, *, step_px: int = 6, bin_px: int = 4
) -> tuple[np.ndarray, np.ndarray]:
    """Describe a regular grid of patches as the authors' release does.

    Parameters
    ----------
    image : (H, W) float32
        Grey levels in 0–1. A side shorter than a patch is extended to one by repeating its edges.
    step_px : int
        Distance between neighbouring patches.
    bin_px : int
        Side of a bin; a patch is four bins wide.

    Returns
    -------
    values : (n, 128) float32
        Of unit length, or shorter where the contrast is weak.
    centres : (n, 2) float32
        Each patch's x and y in `image`, counted from the centre of its first pixel.

    Examples
    --------
    >>> values, centres = authors_sift(np.eye(22, dtype=np.float32))
    >>> values.shape
    (4, 128)
    >>> centres.tolist()
    [[7.5, 7.5], [7.5, 13.5], [13.5, 7.5], [13.5, 13.5]]
    """
    if image.ndim != 2 or image.size == 0:
        raise ValueError(f"expected a grey image with some pixels, not shape {image.shape}")
    if step_px < 1 or bin_px < 1:
        raise ValueError(f"step_px and bin_px must be at least 1, not {step_px} and {bin_px}")

    patch_px = BINS * bin_px
    missing_y, missing_x = (max(patch_px - side, 0) for side in image.shape)
    pad_y, pad_x = missing_y // 2, missing_x // 2
    padding = (pad_y, missing_y - pad_y), (pad_x, missing_x - pad_x)
    padded = np.ascontiguousarray(np.pad(image, padding, mode="edge"), dtype=np.float32)

    tops, lefts = (
        np.arange((side - patch_px) % step_px // 2, side - patch_px + 1, step_px)
        for side in padded.shape
    )
    values = _histograms(padded, tops, lefts, bin_px)
    _normalise(values)

    corners = np.stack(np.meshgrid(lefts - pad_x, tops - pad_y, indexing="ij"), axis=-1)
    return values, (corners.reshape(-1, 2) + (patch_px - 1) / 2).astype(np.float32)


def _histograms(image: np.ndarray, tops: np.ndarray, lefts: np.ndarray, bin_px: int) -> np.ndarray:
    """Each patch's weighted sums of the responses in its bins: (n, 128)."""
    gradient_x, gradient_y = _gradient(image)
    weights = _bin_weights(bin_px)
    patch_px = BINS * bin_px
    patch_columns = lefts[:, None] + np.arange(patch_px)
    values = np.empty((len(lefts), len(tops), BINS, BINS * ORIENTATIONS), np.float32)
    # One row of patches at a time stays in the cache, which repays computing the overlap again.
    for grid_y, top in enumerate(tops):
        band = slice(top, top + patch_px)
        responses = _orientation_responses(gradient_x[band], gradient_y[band])
        bin_rows = (weights @ responses.reshape(patch_px, -1)).reshape(BINS, -1, ORIENTATIONS)
        by_column = bin_rows.transpose(1, 0, 2).reshape(-1, BINS * ORIENTATIONS)
        values[:, grid_y] = weights @ by_column.take(patch_columns, axis=0)
    return values.reshape(-1, LENGTH)


def _gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth = np.exp(-0.5 * (np.arange(-2, 3) / GRADIENT_SIGMA_PX) ** 2)
    smooth /= smooth.sum()
    slope = np.gradient(smooth)
    slope *= 2 / np.abs(slope).sum()
    return (
        cv2.sepFilter2D(image, cv2.CV_32F, slope, smooth, borderType=cv2.BORDER_CONSTANT),
        cv2.sepFilter2D(image, cv2.CV_32F, smooth, slope, borderType=cv2.BORDER_CONSTANT),
    )


def _bin_weights(bin_px: int) -> np.ndarray:
    """The weight in each bin of each pixel along a patch's side: (4, 4 · bin_px)."""
    bin_centres = (np.arange(BINS) + 0.5) * bin_px - 0.5
    offsets = np.arange(BINS * bin_px) - bin_centres[:, None]
    return np.maximum(1 - np.abs(offsets) / bin_px, 0).astype(np.float32)


@summing_kernel
def _orientation_responses(gradient_x: np.ndarray, gradient_y: np.ndarray) -> np.ndarray:
    """Each pixel's response to each orientation: (H, W, 8)."""
    height, width = gradient_x.shape
    responses = np.empty((height, width, ORIENTATIONS), np.float32)
    for y in range(height):
        for x in range(width):
            gx, gy = gradient_x[y, x], gradient_y[y, x]
            magnitude = np.sqrt(gx * gx + gy * gy)
            inverse = np.float32(1) / max(magnitude, np.float32(1e-15))
            for orientation in range(ORIENTATIONS):
                cosine = (gx * _COSINES[orientation] + gy * _SINES[orientation]) * inverse
                # The ninth power of less is negligible, and slow where it is subnormal.
                cosine = cosine if cosine > 0.01 else np.float32(0)
                cube = cosine * cosine * cosine
                responses[y, x, orientation] = magnitude * cube * cube * cube
    return responses


def _normalise(values: np.ndarray) -> None:
    def norms() -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]

    first = norms()
    values /= np.maximum(first, 1)
    np.minimum(values, CLIP, out=values)
    values /= np.where(first >= 1, norms(), 1)
