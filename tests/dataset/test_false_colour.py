import cv2
import numpy as np
import pytest

from faultwise.config.schema import Data
from faultwise.dataset.audit.findings import audit
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.samples import load_samples
from faultwise.tracker import Tracker


def field(rng):
    smooth = cv2.GaussianBlur(rng.normal(size=(72, 96)), (0, 0), 9)
    return cv2.normalize(smooth, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def warnings(draw):
    """Of simulated pictures, saved as JPEG."""
    rng = np.random.default_rng(0)
    images = [cv2.imdecode(cv2.imencode(".jpg", draw(rng))[1], cv2.IMREAD_COLOR_RGB) for _ in range(8)]
    listing = list_labelled(images, Data(), ["good", "crack"] * 4, None)
    findings = audit(load_samples(listing, Data(), Tracker())).findings
    return [finding.message for finding in findings if finding.kind == "false-colour"]


@pytest.mark.parametrize("palette", [cv2.COLORMAP_INFERNO, cv2.COLORMAP_JET, cv2.COLORMAP_HOT])
def test_screenshots_are_found_whatever_their_palette(palette):
    (message,) = warnings(
        lambda rng: cv2.putText(cv2.applyColorMap(field(rng), palette), "35", (2, 14), 0, 0.4, (255,) * 3)
    )
    assert "8 of the 8 colour images" in message
    assert "temperatures are lost" in message


def test_coloured_scenes_are_not():
    def cap_on_a_belt(rng):
        scene = cv2.circle(np.full((72, 96, 3), (40, 180, 30), np.uint8), (48, 36), 20, (20, 30, 220), -1)
        return (cv2.GaussianBlur(scene, (0, 0), 1) * (0.5 + field(rng)[..., None] / 510)).astype(np.uint8)

    assert not warnings(cap_on_a_belt)
    assert not warnings(lambda rng: np.dstack([field(rng) for _ in range(3)]))
