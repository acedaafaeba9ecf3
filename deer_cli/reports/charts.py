"""The evaluation report's charts, each as an SVG data URL. They hold no text of the user's."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from numpy.typing import NDArray
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

type Labels = NDArray[np.bool_]
type Scores = NDArray[np.float64]

_HUMAN, _MACHINE, _GUIDE = "#14509b", "#a3160f", "#777777"
_PERCENT = FuncFormatter(lambda share, _: f"{share * 100:g}%")


def roc(machine: Labels, scores: Scores) -> str:
    figure, axes = _blank("Human texts flagged (logarithmic)", "Machine texts flagged")
    false_rate, true_rate, _ = roc_curve(machine, scores)
    axes.step(false_rate, true_rate, where="post", color=_MACHINE)
    axes.set(xscale="log", xlim=(min(0.1, 1 / (~machine).sum()), 1), ylim=(0, 1.01))
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)
    return _data_url(figure)


def histogram(machine: Labels, scores: Scores) -> str:
    figure, axes = _blank("Score", "Texts (logarithmic)")
    for name, members, colour, line in (("human", ~machine, _HUMAN, "-"), ("machine", machine, _MACHINE, "--")):
        if members.any():
            axes.hist(scores[members], 20, range=(0, 1), histtype="step", log=True, label=name, color=colour, ls=line)
    axes.legend(loc="upper center")
    return _data_url(figure)


def calibration(machine: Labels, scores: Scores) -> str:
    """A score assumes that both classes are equally common, so it is first moved to these rows' own prior."""
    figure, axes = _blank("Predicted share of machine texts", "Observed share")
    prior = machine.mean()
    predicted = scores * prior / (scores * prior + (1 - scores) * (1 - prior))
    observed, expected = calibration_curve(machine, predicted, n_bins=10, strategy="uniform")
    axes.plot([0, 1], [0, 1], ":", color=_GUIDE)
    axes.plot(expected, observed, "o-", color=_MACHINE)
    return _data_url(figure)


def _blank(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.2, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    return figure, axes


def _data_url(figure: Figure) -> str:
    figure.savefig(image := BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
