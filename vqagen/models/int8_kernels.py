"""The steps on either side of an 8-bit product. Each takes a token through in one go, while it is in the cache."""

import numba
import numpy as np

_LARGEST_INPUT = 255

_compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_compiled
def _range_of(values: np.ndarray) -> tuple[np.float32, np.float32]:
    """By the numbers' bits, since the compiler vectorises the minimum of integers and not that of floats."""
    bits = values.view(np.int32)
    lowest, highest = np.int32(2**31 - 1), np.int32(-(2**31))
    for at in range(len(bits)):
        # Turning a negative float's other 31 bits over makes the integers sort as the floats do.
        ordered = np.int32(bits[at] ^ ((bits[at] >> 31) & 0x7FFFFFFF))
        lowest, highest = min(lowest, ordered), max(highest, ordered)
    lowest = np.int32(lowest ^ ((lowest >> 31) & 0x7FFFFFFF))
    highest = np.int32(highest ^ ((highest >> 31) & 0x7FFFFFFF))
    return lowest.view(np.float32), highest.view(np.float32)


@_compiled
def to_integers(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns integers, lowest and scales, such that a token is about `lowest + scale * integers`."""
    integers = np.empty(tokens.shape, np.uint8)
    lowest, scales = np.empty(len(tokens), np.float32), np.empty(len(tokens), np.float32)
    for row in range(len(tokens)):
        token, target = tokens[row], integers[row]
        low, high = _range_of(token)
        scale = max(high - low, np.float32(1e-8)) / np.float32(_LARGEST_INPUT)
        lowest[row], scales[row] = low, scale
        # The cast rounds down, so a half is added first.
        gain, offset = np.float32(1) / scale, np.float32(0.5) - low / scale
        for at in range(len(token)):
            target[at] = np.int32(token[at] * gain + offset)
    return integers, lowest, scales


@_compiled
def restore(
    products: np.ndarray, lowest: np.ndarray, scales: np.ndarray, weight_sums: np.ndarray, bias: np.ndarray
) -> None:
    """In place, from the products of the integers to the layer's outputs."""
    for row in range(len(products)):
        outputs, low, scale = products[row], lowest[row], scales[row]
        for at in range(len(outputs)):
            outputs[at] = bias[at] + outputs[at] * scale + low * weight_sums[at]
