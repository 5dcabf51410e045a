"""The text that a spreadsheet shows for a number, given the cell's format code (ECMA-376, 18.8.31).

A format that is not followed here, such as a fraction or an exponent, gives the plain number or the ISO date.
"""

import operator
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[-+]|y+|m+|d+|h+|s+(?:\.0+)?|.', re.I | re.S
)
DATE_PART = re.compile(r"[ymdh]+|s+(\.0+)?|\[(h+|m+|s+)\]|am/pm|a/p", re.I)
# The reader's own long date or time, and the eras and weekdays of other calendars.
LOCAL_DATE = re.compile(r"\[\$-(f[48]00|x-sys).*|[abeg]", re.I)
CONDITION = re.compile(r"\[([<>=]{1,2})(-?\d+(?:\.\d+)?)\]")
COMPARISONS = {"<": operator.lt, "=": operator.eq, ">": operator.gt}
# What a subtraction leaves in a float: 100.1 - 100 is 0.0999999999999943.
NOISE = re.compile(r"(\.\d*?([09])\2{5})\2*\d{1,4}$")
DIGITS = ("0", "#", "?")
MONTHS = "January February March April May June July August September October November December"
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
LAST_SECOND = Decimal("0.99999")
EPOCH_1900 = datetime(1899, 12, 30)

Tokens = tuple[str, ...]


def shown(number: Decimal, code: str, epoch: datetime) -> str:
    tokens, sign = _section(number, code)
    if _is_date(tokens):
        return _date(number, tokens, epoch, iso=any(map(LOCAL_DATE.fullmatch, tokens)))
    lower = [token.lower() for token in tokens]
    if not tokens or {"e+", "e-", "/"} & set(lower):
        return _general(number)
    if any(token in DIGITS for token in tokens):
        text = _digits(number.copy_abs(), tokens)
        # What rounds to zero has no sign.
        return sign * bool(re.search("[1-9]", text)) + text.strip()
    parts = (
        _general(number.copy_abs()) if each.lower() in ("general", "@") else _literal(each) for each in tokens
    )
    return sign + "".join(parts).strip()


def plain(number: Decimal, code: str, epoch: datetime) -> str:
    """A date in ISO 8601, or the number with all its digits."""
    tokens, _ = _section(number, code)
    return _date(number, tokens, epoch, iso=True) if _is_date(tokens) else _general(number)


def as_written(number: Decimal, code: str, epoch: datetime) -> str:
    """As `plain`, but with the closing zeros that a format such as 0.00 stands for."""
    if re.fullmatch(r"0\.0+", code) and Decimal(text := shown(number, code, epoch)) == number:
        return text
    return plain(number, code, epoch)


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[Tokens]:
    sections: list[list[str]] = [[]]
    for token in TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    # A last section with @ is for text.
    return [tuple(tokens) for index, tokens in enumerate(sections[:3]) if not index or "@" not in tokens]


def _section(number: Decimal, code: str) -> tuple[Tokens, str]:
    """The part of the format that applies to the number, and the sign to put before it."""
    sections, sign = _sections(code), "-" * (number < 0)
    if not CONDITION.search(code):
        if sign and len(sections) > 1:
            return sections[1], ""
        return sections[2 if not number and len(sections) > 2 else 0], sign
    for tokens in sections:
        test = next(filter(None, map(CONDITION.fullmatch, tokens)), None)
        if not test or any(COMPARISONS[mark](number, Decimal(test[2])) for mark in test[1]):
            return tokens, "" if {"-", "\\-", "(", "\\("} & set(tokens[:3]) else sign
    return (), sign


@lru_cache(maxsize=1024)
def _is_date(tokens: Tokens) -> bool:
    return any(map(DATE_PART.fullmatch, tokens)) and not any(token in DIGITS for token in tokens)


def _literal(token: str) -> str:
    match token[0]:
        case '"':
            return token[1:-1]
        case "\\":
            return token[1:]
        case "_":
            return " "
        case "*":
            return ""
        case "[":
            return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    return token


def _general(number: Decimal) -> str:
    text = f"{number:f}"
    if len(number.as_tuple().digits) > 12 and (noise := NOISE.search(text)):
        text = f"{number:.{len(noise[1]) - 1}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _digits(number: Decimal, tokens: Tokens) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    places = [index for index, token in enumerate(tokens) if token in DIGITS]
    before, after = [at for at in places if at < point], [at for at in places if at > point]
    commas = [index for index, token in enumerate(tokens) if token == "," and index > places[0]]
    # A comma between digits groups thousands, and one after them divides by a thousand.
    grouping = [at for at in commas if before and at < before[-1]]
    shift = 2 * tokens.count("%") - 3 * (len(commas) - len(grouping)) + len(after)
    _, figures, exponent = number.as_tuple()
    scaled = int(Decimal((0, figures, int(exponent) + shift)).to_integral_value(ROUND_HALF_UP))
    whole, fraction = divmod(scaled, 10 ** len(after))

    parts = [
        "" if index in commas or token in DIGITS else _literal(token) for index, token in enumerate(tokens)
    ]
    zeros = next((len(before) - index for index, at in enumerate(before) if tokens[at] == "0"), 0)
    left = str(whole or "").zfill(zeros)
    if grouping:
        left = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", left)
    else:
        for at in reversed(before[1:]):
            left, parts[at] = left[:-1], left[-1:]
    first = before[0] if before else point
    parts[first] = left + parts[first]
    right = str(fraction).zfill(len(after))
    for index, at in enumerate(after):
        if tokens[at] == "0" or right[index:].strip("0"):
            parts[at] = right[index]
    return "".join(parts)


def _date(number: Decimal, tokens: Tokens, epoch: datetime, iso: bool) -> str:
    if not 0 <= number <= (datetime.max - epoch).days + LAST_SECOND:
        return _general(number)
    span = timedelta(milliseconds=round(number * 86_400_000))
    kinds = [token.lower().strip("[]")[0] if DATE_PART.fullmatch(token) else "" for token in tokens]
    elapsed = any(kind and token[0] == "[" for kind, token in zip(kinds, tokens, strict=True))
    if not iso and not any(kind == "s" and "." in token for kind, token in zip(kinds, tokens, strict=True)):
        span = timedelta(seconds=round(span.total_seconds()))
    # Excel counts a 29 February 1900, which never was.
    moment = epoch + span + timedelta(days=epoch == EPOCH_1900 and number < 60)
    if iso and elapsed:
        return f"{span // timedelta(hours=1):02}:{moment:%M:%S}"
    if iso:
        text = moment.isoformat(timespec="milliseconds").removesuffix(".000")
        return text.partition("T")[2] if number < 1 else text.removesuffix("T00:00:00")
    parts = []
    for index, (kind, token) in enumerate(zip(kinds, tokens, strict=True)):
        # An m means minutes after hours or before seconds.
        minutes = "".join(kinds[:index]).endswith("h") or "".join(kinds[index + 1 :]).startswith("s")
        parts.append(_date_part(token, moment, span, minutes, "a" in kinds) if kind else _literal(token))
    return "".join(parts).strip()


def _date_part(token: str, moment: datetime, span: timedelta, minutes: bool, twelve_hours: bool) -> str:
    code, _, decimals = token.lower().partition(".")
    size = len(code)
    match code[0]:
        case "[":
            seconds = {"h": 3600, "m": 60, "s": 1}[code[1]]
            return str(span // timedelta(seconds=seconds)).zfill(size - 2)
        case "a":
            return token.split("/")[moment.hour >= 12]
        case "y":
            return str(moment.year)[0 if size > 2 else 2 :]
        case "m" if size > 2:
            return MONTHS.split()[moment.month - 1][: {3: 3, 5: 1}.get(size)]
        case "d" if size > 2:
            return WEEKDAYS.split()[moment.weekday()][: 3 if size == 3 else None]
    hour = (moment.hour % 12 or 12) if twelve_hours else moment.hour
    value = {"m": moment.minute if minutes else moment.month, "d": moment.day, "h": hour, "s": moment.second}
    return str(value[code[0]]).zfill(size) + f".{moment.microsecond:06}"[: len(decimals) + 1] * bool(decimals)
