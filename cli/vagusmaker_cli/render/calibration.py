"""The findings of `calibrate`, `tune` and `task report`, as they are printed."""

from itertools import count
from statistics import fmean

from vagusmaker.files import kept_note
from vagusmaker.kinds.base import Discard
from vagusmaker.textfiles import quote
from vagusmaker_agents.calibration.findings import Advice, Calibration, rule_keys
from vagusmaker_agents.calibration.intervals import Estimate
from vagusmaker_agents.calibration.panel import Panel
from vagusmaker_agents.calibration.profiles import OFTEN_CUT_OFF
from vagusmaker_agents.calibration.replay import Comparison
from vagusmaker_agents.models.prices import dollars
from vagusmaker_agents.tuning.gate import LessonVerdict
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json
from vagusmaker_runner.text import one_line

HARD_STEPS_SHOWN = 10
NO_GOLD = (
    "There are no gold answers, so every figure is agreement with the team's commonest answer, not accuracy.\n"
    "A mistake that the voters share counts as right here. Pass --gold FILE to find such mistakes."
)
FROM_RULINGS = (
    "The gold answers are rulings from `review`. Rows that were undecided are harder than the rest, so these\n"
    "figures are likely worse than the whole table's. For a random sample, pass --gold FILE or --no-rulings."
)


def as_json(findings: Calibration) -> Json:
    voters = [
        found._asdict()
        | _with_interval("error_rate", found.error_rate)
        | {
            "red_flag_rate": sum(found.red_flags.values()),
            "error_by_length": [band._asdict() for band in found.error_by_length],
            "contribution": contribution,
        }
        for found, contribution in zip(findings.profiles, findings.contributions, strict=True)
    ]
    data = {
        "basis": "gold" if findings.has_gold else "agreement",
        "from_rulings": findings.from_rulings,
        "rows": findings.rows,
        "steps": findings.steps,
        "rounds": findings.rounds,
        "voters": voters,
        "pairs": [pair._asdict() for pair in findings.pairs],
        "hard_steps": [step._asdict() for step in findings.hard_steps] if findings.has_gold else None,
        "team": findings.team,
    }
    advice = findings.advice
    if isinstance(advice, str):
        return data | {
            "settings": {},
            "expected": None,
            "comparison": None,
            "frontier": [],
            "fields": {},
            "panel": None,
            "panel_verdict": advice,
            "verdict": advice,
        }
    comparison = advice.comparison._asdict() | _with_interval("gain", advice.comparison.gain)
    for method in ("single", "single_repeated", "plurality", "confirm_rule"):
        comparison[method] = comparison[method]._asdict()
    panel = advice.panel
    return data | {
        "settings": advice.settings,
        "expected": _with_interval("accuracy", advice.prediction.accuracy)
        | _with_interval("undecided", advice.prediction.undecided)
        | advice.costs._asdict(),
        "comparison": comparison,
        "frontier": [rule_keys(rule) | method._asdict() for rule, method in advice.frontier.items()],
        "fields": {
            name: {"accuracy": each.accuracy, "undecided": each.undecided}
            for name, each in advice.fields.items()
        },
        "panel": None
        if isinstance(panel, str)
        else panel._asdict() | _with_interval("more_wrong", panel.more_wrong),
        "panel_verdict": _panel(panel, findings.has_gold),
        "verdict": _verdict(advice.comparison, findings.has_gold),
    }


def as_text(findings: Calibration) -> str:
    fields = f", one for each sampled field of {findings.rows:,} rows" * (findings.steps > findings.rows)
    parts = [
        f"{findings.steps:,} steps{fields}, {findings.rounds} rounds each. Intervals are 95%.",
        FROM_RULINGS * findings.from_rulings,
        "" if findings.has_gold else NO_GOLD,
        _voters(findings),
        _lengths(findings),
        _pairs(findings),
        _hard_steps(findings),
    ]
    if isinstance(findings.advice, str):
        parts.append(f"No settings can be suggested. {findings.advice}")
    else:
        parts += [
            _comparison(findings, findings.advice.comparison),
            _fields(findings, findings.advice),
            _settings(findings, findings.advice),
            _panel(findings.advice.panel, findings.has_gold) * findings.independent,
        ]
    return "\n\n".join(filter(None, parts))


def _voters(findings: Calibration) -> str:
    errors = "error rate" if findings.has_gold else "disagreement"
    rows = [
        [
            number,
            found.name,
            _range(found.error_rate) if found.error_rate else "no votes",
            f"{found.tokens:,.0f}",
            "not timed" if found.latency is None else f"{found.latency:.2f} s",
            f"{contribution:+.2f}",
            "in" if found.name in findings.team else "out",
            ", ".join(f"{reason} {rate:.1%}" for reason, rate in found.red_flags.items()) or "none",
        ]
        for number, found, contribution in zip(count(1), findings.profiles, findings.contributions)
    ]
    headers = ["", "voter", errors, "tokens", "latency", "contribution", "team", "red flags"]
    return Output.table(headers, rows).plain


def _lengths(findings: Calibration) -> str:
    errors = "errors" if findings.has_gold else "disagreement"
    rows = [
        [
            found.name,
            found.max_tokens,
            ", ".join(f"{band.error_rate:.0%} up to {band.up_to_tokens:,}" for band in found.error_by_length),
        ]
        for found in findings.profiles
    ]
    text = Output.table(["voter", "max_tokens", f"{errors} by length in tokens"], rows).plain
    if any(found.red_flags.get(Discard.TOO_LONG, 0) > OFTEN_CUT_OFF for found in findings.profiles):
        text += "\nMany replies hit the token limit. If you raise it, calibrate again."
    return text


def _pairs(findings: Calibration) -> str:
    kappas = {pair.voters: pair.kappa for pair in findings.pairs if pair.kappa is not None}
    if not kappas:
        return ""
    names = [found.name for found in findings.profiles]
    rows = [
        [
            f"{index + 1} {name}",
            *(f"{kappas[each, name]:5.2f}" if (each, name) in kappas else "" for each in names[:-1]),
        ]
        for index, name in enumerate(names)
    ]
    table = Output.table(["", *(f"{number:5}" for number in range(1, len(names)))], rows[1:])
    within = [kappa for voters, kappa in kappas.items() if set(voters) <= set(findings.team)]
    mean = f"; the team's mean is {fmean(within):.2f}" if within else ""
    together = "Being wrong" if findings.has_gold else "Dissenting"
    return f"{together} together (Cohen's kappa: 0 is independent, 1 is always together{mean})\n{table.plain}"


def _hard_steps(findings: Calibration) -> str:
    steps = findings.hard_steps
    if not (findings.has_gold and any(found.error_rate for found in findings.profiles)):
        return ""
    if not steps:
        return "No sampled step has a wrong answer that is likelier than the right one."
    rows = [
        [
            f"{step.id} {step.field}".rstrip(),
            quote(step.right_answer),
            step.right_votes,
            quote(step.wrong_answer),
            step.wrong_votes,
        ]
        for step in steps[:HARD_STEPS_SHOWN]
    ]
    lines = [
        f"On {len(steps):,} of {findings.steps:,} steps a wrong answer is the likelier one, which no lead can fix.",
        Output.table(["id", "right answer", "votes", "wrong answer", "votes"], rows).plain,
        "--json lists them all." if len(steps) > HARD_STEPS_SHOWN else "",
        "" if findings.independent else "One such step spoils a sequential task, so fix the prompt first.",
    ]
    return "\n".join(filter(None, lines))


def _comparison(findings: Calibration, comparison: Comparison) -> str:
    methods = {
        f"{comparison.best_voter}, asked once": comparison.single,
        f"{comparison.best_voter}, its own plurality": comparison.single_repeated,
        "the team's plurality": comparison.plurality,
        "the confirm rule": comparison.confirm_rule,
    }
    table = Output.table(
        [
            "on the sample",
            "accuracy" if findings.has_gold else "agreement",
            "undecided",
            "calls a row" if findings.independent else "calls a step",
        ],
        (
            [name, f"{each.accuracy:.1%}", f"{each.undecided:.1%}", f"{each.calls:.1f}"]
            for name, each in methods.items()
        ),
    )
    return f"{table.plain}\n{_verdict(comparison, findings.has_gold)}"


def _verdict(comparison: Comparison, has_gold: bool) -> str:
    if not has_gold:
        return "Without gold answers, the sample cannot show whether voting is worth its calls."
    value, low, high = (f"{100 * each:+.1f}" for each in comparison.gain)
    gain = (
        f"compared with asking {comparison.best_voter} once, taking the team's commonest answer "
        f"changes accuracy by {value} points ({low} to {high})"
    )
    if comparison.voting_worth_it is None:
        return f"This sample shows no gain from voting, but a long chain fails on errors too rare to sample: {gain}."
    if comparison.voting_worth_it:
        alone = comparison.single_repeated.accuracy >= comparison.plurality.accuracy
        return f"Voting is worth it: {gain}." + " That model does as well by voting with itself." * alone
    rule = comparison.confirm_rule
    verdict = f"Voting is not worth it for answering every row: {gain}."
    if rule.accuracy > comparison.single.accuracy and rule.undecided:
        verdict += f" The confirm rule is more accurate because it leaves {rule.undecided:.1%} of the rows to a person."
    return verdict


def _settings(findings: Calibration, advice: Advice) -> str:
    costs = advice.costs
    money = "pass --price to see it" if costs.money is None else f"{dollars(costs.money)} at your prices"
    expected = {
        "accuracy" if findings.has_gold else "agreement": _range(advice.prediction.accuracy),
        "undecided" if findings.independent else "split": _range(advice.prediction.undecided),
        "calls": f"{costs.calls:,}, with about {costs.prompt_tokens:,} tokens in and {costs.reply_tokens:,} out",
        "money": f"{money}; the bounty pays {costs.pay_per_call:.2g} a call",
        "time": "unknown, since no call was timed"
        if costs.seconds is None
        else f"{_duration(costs.seconds)} of waiting for models",
    }
    lines = [
        f"Team: {', '.join(findings.team)}",
        "Settings for the task file, with that team:",
        *(f"  {key}: {value:.10g}" for key, value in advice.settings.items()),
        "Expected on the whole task:",
        *(f"  {name:9}  {value}" for name, value in expected.items()),
    ]
    if not findings.independent:
        lines.append(
            f"If errors are independent, the chance of any wrong step is at most "
            f"{advice.plan.failure_probability:.2g}. The sample cannot confirm a risk that small.\n"
            "The figures above reuse each step's few replies many times, which makes steps look harder than "
            "they are. Raise --rounds to reduce that effect."
        )
    return "\n".join(lines)


def _fields(findings: Calibration, advice: Advice) -> str:
    rows = [[name, f"{each.accuracy:.1%}", f"{each.undecided:.1%}"] for name, each in advice.fields.items()]
    headers = ["the confirm rule, by field", "accuracy" if findings.has_gold else "agreement", "undecided"]
    return Output.table(headers, rows).plain if rows else ""


def _panel(panel: Panel | str, has_gold: bool) -> str:
    if isinstance(panel, str):
        return f"No panel helps. {panel}"
    value, low, high = (f"{1000 * each:+.1f}" for each in panel.more_wrong)
    errors = "Wrong answers" if has_gold else "Answers that the team disagrees with"
    return (
        f"A panel saves {panel.saving:.0%} of the cost: {panel.calls:.1f} calls a row in place of "
        f"{panel.calls_without:.1f}, since it confirms {panel.confirmed:.0%} of the steps alone.\n"
        f"{errors} change by {value} in 1,000 steps ({low} to {high}).\n"
        f"To use it, name {', '.join(panel.order[: panel.size])} first, and add this to the task file:\n"
        f"  panel: {panel.size}"
    )


def _with_interval(name: str, estimate: Estimate | None) -> Json:
    return {name: estimate and estimate.value, f"{name}_interval": estimate and [estimate.low, estimate.high]}


def _range(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"


def lessons_text(data: Json) -> str:
    lines = []
    if data["proposer_rows"]:
        lines += [f"The voters failed on {data['failures']} of the proposer's {data['proposer_rows']} rows."]
    if data["failures"] and all(trial["old"] for trial in data["trials"]):
        lines += ["The proposer wrote no usable lesson; try another with --proposer."]
    for trial in data["trials"]:
        dropped = "dropped, " if trial["old"] and trial["verdict"] != LessonVerdict.KEPT else ""
        lines += [
            f"\n{dropped}{trial['verdict']}: {trial['text']}",
            f"  right on {trial['right_with']:,} of {trial['rows']:,} rows with it, and on "
            f"{trial['right_without']:,} without (p = {trial['p_value']:g})",
        ]
    lessons, calls = len(data["lessons"]), data["calls"]
    lines += [f"\nWrote {data['out']}. Lessons in it: {lessons}. Model calls: {calls:,}."]
    return "\n".join(lines).strip() + kept_note(data["kept"])


def failures_text(data: Json, total_steps: int) -> str:
    lines = [f"Task {data['task']}: {data['steps']:,} of {total_steps:,} steps are done."]
    for heading, groups in data["failures"].items():
        described = [_failure_line(group, data["models"]) for group in groups]
        lines += ["", heading.capitalize(), *(described or ["  none"])]
    gold, resolved = data["gold"], data["resolved"]
    exported = (
        f", written to {gold}" if gold else "; for a table, --gold FILE exports them" if resolved else ""
    )
    lines += ["", f"Steps that a person resolved: {resolved:,}{exported}."]
    return "\n".join(lines) + kept_note(data["kept"])


def _failure_line(group: Json, models: dict[str, str]) -> str:
    steps = ", ".join(map(str, group["steps"]))
    line = f"  {group['count']:>7,}  {group['failure']}: {one_line(group['cause'])} (first steps: {steps})"
    if worst := next(iter(group["voters"]), None):
        model = f" ({one_line(models[worst])})" if worst in models else ""
        line += f"\n{'':11}{group['voters'][worst]:,} from {worst}{model}"
    return line
