import numpy as np
from matplotlib.figure import Figure

from plmlab.calibration.diagrams import draw_reliability
from plmlab.calibration.measures import Reliability


def test_a_nearly_empty_bin_is_marked_but_not_joined():
    curve = Reliability(
        rows=np.array([0, 1, 49, 50]),
        confidence=np.array([np.nan, 0.25, 0.5, 0.75]),
        accuracy=np.array([np.nan, 1, 0.25, 0.5]),
    )
    top, bottom = Figure().subplots(2)
    draw_reliability(top, bottom, {"raw": curve})
    assert top.collections[0].get_offsets().tolist() == [[25, 100], [50, 25], [75, 50]]
    assert top.lines[1].get_xydata().tolist() == [[50, 25], [75, 50]]
    assert [bar.get_height() for bar in bottom.patches] == [0, 1, 49, 50]
