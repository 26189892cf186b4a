import numpy as np
import pytest

from worldsim.audit import metrics
from worldsim.audit.metrics import gmsd, gradient_energy, psnr, squared_errors, ssim
from worldsim.estimates import auroc, difference, ranks, wilson_interval


def flat(value, shape=(2, 8, 8, 3)):
    return np.full(shape, value, np.uint8)


def patterned_pair():
    n, y, x, c = np.indices((3, 20, 17, 3))
    a = (7 * x + 3 * y + 40 * c + 11 * n) % 200
    return a.astype(np.uint8), (a + (x * y + c) % (9 + 20 * n)).astype(np.uint8)


def test_psnr_pools_the_error_over_the_batch():
    half_wrong = flat(0)
    half_wrong[1] = 255
    assert psnr(flat(0), half_wrong) == pytest.approx(3.0103, abs=1e-4)


def test_psnr_of_identical_frames_is_the_cap_and_nothing_beats_it():
    frames = flat(9, (20, 64, 64, 3))
    nearly = frames.copy()
    nearly[0, 0, 0, 0] += 1
    assert psnr(frames, frames) == psnr(frames, nearly) == 100


@pytest.mark.parametrize("chunk_values", [1, 2100, 10**6])
def test_ssim_matches_scikit_image_however_the_batch_is_split(monkeypatch, chunk_values):
    monkeypatch.setattr(metrics, "CHUNK_VALUES", chunk_values)
    # The mean of structural_similarity(a[k], b[k], channel_axis=-1).
    assert ssim(*patterned_pair()) == pytest.approx(0.89667146848, abs=1e-9)


@pytest.mark.parametrize("height, width", [(1, 1), (3, 17), (20, 6)])
def test_ssim_takes_frames_smaller_than_its_window(height, width):
    a = patterned_pair()[0][:, :height, :width]
    assert ssim(a, a) == pytest.approx(1)
    assert ssim(flat(50, a.shape), flat(100, a.shape)) == pytest.approx(0.8001, abs=1e-4)


@pytest.mark.parametrize("metric", [psnr, ssim, gmsd, squared_errors])
@pytest.mark.parametrize(
    "a, b", [(flat(0), flat(0)[:1]), (flat(0), flat(0) / 255), (flat(0)[:0], flat(0)[:0])]
)
def test_frames_that_do_not_compare_are_refused(metric, a, b):
    with pytest.raises(ValueError, match="Frames to compare"):
        metric(a, b)


def test_ssim_refuses_a_frame_without_a_batch():
    with pytest.raises(ValueError, match="batches"):
        ssim(flat(0)[0], flat(0)[0])


def test_gmsd_of_a_lost_edge():
    edge = flat(0)
    edge[:, :, 4:] = 90
    # Two columns in eight have a gradient of 90, where the flat frame has none.
    expected = np.std([170 / (90**2 + 170)] * 2 + [1] * 6)
    assert gmsd(edge, flat(0)) == pytest.approx(expected)
    assert gmsd(flat(0), edge.swapaxes(1, 2)) == pytest.approx(expected)
    assert gmsd(edge, edge + 30) == pytest.approx(0, abs=1e-9)


def test_blur_lowers_gradient_energy():
    sharp, blurred = flat(0, (1, 2, 4, 3)), flat(0, (1, 2, 4, 3))
    sharp[:, :, 2:], blurred[:] = 240, np.array([0, 80, 160, 240])[:, None]
    assert gradient_energy(sharp) == gradient_energy(sharp.swapaxes(1, 2)) == 6 * 240**2
    assert gradient_energy(blurred) == gradient_energy(sharp) / 3


def test_wilson_interval():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == (0, pytest.approx(0.1611, abs=1e-4))
    assert wilson_interval(20, 20) == (pytest.approx(0.8389, abs=1e-4), 1)
    assert wilson_interval(0, 0) == (0, 1)
    with pytest.raises(ValueError, match="3 successes in 2 trials"):
        wilson_interval(3, 2)


def test_auroc_counts_the_pairs_in_order_and_half_of_the_ties():
    rng = np.random.default_rng(0)
    positive = rng.random(60) < 0.3
    scores = rng.integers(4, size=60) + positive
    leads = np.subtract.outer(scores[positive], scores[~positive])
    assert auroc(scores, positive) == pytest.approx((leads > 0).mean() + (leads == 0).mean() / 2)
    assert auroc(scores, np.zeros(60, bool)) is None
    assert ranks([5, 1, 5, 3]).tolist() == [3.5, 1, 3.5, 2]


@pytest.mark.parametrize("count, most", [(10, 1), (300, 0.97)])
def test_a_paired_interval_holds_the_true_difference_95_times_in_100(count, most):
    rng, held = np.random.default_rng(0), []
    for luck in rng.random((1000, count)):
        low, high = difference(1.0 * (luck < 0.7), 1.0 * ((luck > 0.05) & (luck < 0.65))).interval
        held.append(low < 0.1 < high)
    assert 0.93 < np.mean(held) <= most
