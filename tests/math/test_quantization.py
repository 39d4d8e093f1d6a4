import numpy as np
import pytest

from wordgraft._math.quantization import choose_scale, quantize_rows, round_to_codes


@pytest.mark.parametrize("magnitude", [1e-43, 1e-36, 1, 1e37])
def test_quantize_rows_is_within_half_a_step(magnitude):
    rows = (np.random.default_rng(0).standard_normal((50, 9)) * magnitude).astype(np.float32)
    rows[3] = 0
    codes, scales = quantize_rows(np.asfortranarray(rows))
    assert codes.flags.c_contiguous
    assert (np.abs(codes * scales[:, None] - rows) <= 0.5001 * scales[:, None]).all()
    assert np.abs(codes).max(axis=1).tolist() == [127] * 3 + [0] + [127] * 46


def test_choose_scale_gives_the_largest_value_the_largest_code():
    matrix = np.array([[-254, 3.1], [0, 100]], np.float32)
    scale = choose_scale(matrix)
    codes = round_to_codes(matrix, scale)
    assert (codes.tolist(), scale) == ([[-127, 2], [0, 50]], 2)


def test_choose_scale_accepts_zeros():
    matrix = np.zeros((1, 2), np.float32)
    scale = choose_scale(matrix)
    codes = round_to_codes(matrix, scale)
    assert (codes.tolist(), scale) == ([[0, 0]], 1)
