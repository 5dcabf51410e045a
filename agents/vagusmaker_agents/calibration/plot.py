"""The plot of accuracy against undecided share."""

from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker_agents.calibration.findings import Advice, Calibration

FORMATS = (".png", ".svg", ".pdf")
INSTALL_HINT = "matplotlib is not installed; run `pip install '.[plot]'` in the VagusMaker folder"


def can_plot() -> bool:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        return False
    return True


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise BadInput(f"cannot tell the format of {path}; end its name in .png, .svg or .pdf")
    if not can_plot():
        raise BadInput(f"cannot draw {path}, because {INSTALL_HINT}, or leave out --plot")


def save_plot(path: Path, findings: Calibration, advice: Advice) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(7, 4.6), layout="constrained")
    axes = figure.subplots()
    rules = advice.frontier.values()
    axes.plot(
        [rule.undecided for rule in rules],
        [rule.accuracy for rule in rules],
        marker=".",
        color="tab:blue",
        label="Best confirm rules on the sample",
    )
    accuracy, undecided = advice.prediction
    axes.errorbar(
        undecided.value,
        accuracy.value,
        xerr=[[undecided.value - undecided.low], [undecided.high - undecided.value]],
        yerr=[[accuracy.value - accuracy.low], [accuracy.high - accuracy.value]],
        fmt="o",
        color="tab:orange",
        capsize=3,
        label="Suggested settings on other rows, with 95% intervals",
    )
    single, plurality = advice.comparison.single, advice.comparison.plurality
    axes.axhline(plurality.accuracy, color="tab:green", linestyle="--", label="Plurality")
    axes.axhline(single.accuracy, color="dimgray", linestyle=":", label="Best single model, asked once")

    axes.set_title(f"A team of {len(findings.team)} on {findings.rows:,} sampled steps")
    axes.set_xlabel("Undecided share")
    axes.set_ylabel(
        "Accuracy of decided steps" if findings.has_gold else "Agreement with the team (not accuracy)"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    figure.savefig(path, dpi=130)
