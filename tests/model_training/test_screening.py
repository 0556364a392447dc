import numpy as np
import torch
from PIL import Image

from model_training.data.other_dermatoscopes import through_another_dermatoscope
from model_training.screening import fitted_head

FEATURES = 16


def scores(head, features):
    return torch.stack(head(torch.from_numpy(features)), dim=1).median(dim=0).values.tolist()


def test_another_framing_is_no_wrong_kind_to_a_probe_but_stays_far_by_distance():
    random = np.random.default_rng(0)

    def cloud(*shifted):
        points = random.normal(size=(400, FEATURES)).astype(np.float32)
        points[:, shifted] += 8
        return points

    # The wrong kind shares its framing, in the last feature, with the second view of the right pictures.
    right, wrong = np.stack([cloud(), cloud(-1)], axis=1), np.stack([cloud(0, -1), cloud(0, -1)], axis=1)
    head = fitted_head(right, [wrong])

    usual_distance, _ = scores(head, cloud())
    distance, log_odds = scores(head, cloud(-1))
    assert distance > 2 * usual_distance
    assert log_odds < -2
    assert scores(head, cloud(0, -1))[1] > 2


def test_another_dermatoscope_keeps_the_lesion_in_view():
    square = Image.new("RGB", (96, 96), (220, 170, 150))
    square.paste((60, 40, 30), (24, 24, 72, 72))
    views = [through_another_dermatoscope(square, np.random.default_rng(seed)) for seed in range(200)]

    assert {view.size for view in views} == {square.size}
    assert 100 < sum(view.tobytes() != square.tobytes() for view in views) < 200
    assert all(np.asarray(view)[36:60, 36:60].mean(axis=2).min() < 70 for view in views)
