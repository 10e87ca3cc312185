from types import SimpleNamespace

import pytest

from slideomics.slides.reading.levels import level_for_patches, true_downsample


@pytest.mark.parametrize(
    ("wanted", "chosen"), [(0.5, 1), (1, 1), (2, 1), (4, 1), (4.57, 1), (8, 4.00015), (16, 4.00015), (99, 16)]
)
def test_the_level_is_twice_as_fine(wanted, chosen):
    levels = [SimpleNamespace(downsample=downsample) for downsample in (1, 4.00015, 16)]
    assert level_for_patches(levels, wanted, 0.25).downsample == chosen


@pytest.mark.parametrize(
    ("scan_mpp", "wanted", "chosen"),
    [
        (0.25, 2, 2),
        (0.2527, 1.98, 2),
        (0.25, 1.9, 1),
        (0.25, 4, 2),
        (0.125, 4, 4),
        (0.5, 2, 1),
        (0.5, 4.57, 2),
    ],
)
def test_a_level_that_only_matches_must_be_as_fine_as_the_optics(scan_mpp, wanted, chosen):
    levels = [SimpleNamespace(downsample=factor) for factor in (1, 2, 4, 8)]
    assert level_for_patches(levels, wanted, scan_mpp).downsample == chosen


def test_only_rounding_is_taken_out_of_a_downsample():
    assert true_downsample((4003, 3001), (1000, 750), 4.0022) == 4
    assert true_downsample((4003, 3001), (1001, 751), 3.9975) == 4
    assert true_downsample((4000, 3000), (1026, 769), 3.9) == 3.9
