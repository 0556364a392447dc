import numpy as np
import pytest
from PIL import Image, ImageDraw

from app.imaging.masks import SoftMask
from app.imaging.measures import measure

SIZE = (900, 600)


def measured(points, mm_per_pixel=None):
    mask = Image.new("L", SIZE)
    ImageDraw.Draw(mask).polygon(np.ravel(points).tolist(), 255)
    return measure(SoftMask(mask), SIZE, mm_per_pixel)


def round_shape(radius, stretch=1, turn=0):
    angles = np.linspace(0, 2 * np.pi, 720)
    points = (stretch * np.cos(angles) + 1j * np.sin(angles)) * radius(angles) * np.exp(1j * turn) + 450 + 300j
    return np.column_stack([points.real, points.imag])


def test_a_circle_is_symmetric_and_regular_and_has_a_size_only_with_a_scale():
    circle = round_shape(lambda _: 200)
    found = measured(circle, 0.01)
    assert (found.asymmetry, found.border_irregularity) == pytest.approx((0, 1), abs=0.02)
    assert (found.longest_mm, found.area_mm2) == pytest.approx((4, np.pi * 4), abs=0.15)
    assert (measured(circle).longest_mm, found.runs_off_picture) == (None, False)


def test_a_slanted_oval_is_symmetric_and_a_triangle_is_not():
    assert measured(round_shape(lambda _: 100, stretch=2, turn=0.6)).asymmetry < 0.03
    assert measured([(100, 100), (800, 100), (100, 500)]).asymmetry > 0.2


def test_a_scalloped_border_is_irregular():
    assert measured(round_shape(lambda angles: 200 + 25 * np.sin(10 * angles))).border_irregularity > 1.5


def test_a_lesion_that_runs_off_the_picture_says_so_and_an_empty_mask_has_no_measures():
    assert measured(round_shape(lambda _: 350)).runs_off_picture
    assert measure(SoftMask(Image.new("L", (56, 56))), SIZE, None) is None
