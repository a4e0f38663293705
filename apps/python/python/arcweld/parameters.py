"""Python values as those of a statement's placeholders. They never become part of its text."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import TypeAlias

Parameters: TypeAlias = Sequence[object] | Mapping[str, object]
# NULL, bytes, or the name of an Arrow type and the text of a value.
Encoded: TypeAlias = bytes | tuple[str, str] | None

MOST_DIGITS = 38


def encode_all(parameters: Parameters | None) -> list[Encoded] | dict[str, Encoded] | None:
    if parameters is None:
        return None
    if isinstance(parameters, Mapping):
        return {name: encode(value) for name, value in parameters.items()}
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Sequence):
        raise TypeError("params must be a list or a dict of values; give tables by name, as in t=frame")
    return [encode(value) for value in parameters]


def encode(value: object) -> Encoded:
    match value:
        case None | bytes():
            return value
        case bool():
            return "Boolean", str(value)
        case Integral() if -(2**63) <= int(value) < 2**63:
            return "Int64", str(int(value))
        case Integral():
            return encode_decimal(Decimal(int(value)))
        case Real():
            return "Float64", repr(float(value))
        case Decimal():
            return encode_decimal(value)
        case str():
            return "Utf8", value
        case datetime():
            zone = "" if value.utcoffset() is None else ', "+00:00"'
            unit = "ns" if getattr(value, "nanosecond", 0) else "us"
            return f"Timestamp({unit}{zone})", value.isoformat()
        case date():
            return "Date32", value.isoformat()
        case time() if value.tzinfo is None:
            return "Time64(us)", value.isoformat()
        case timedelta():
            text = f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
            return "Interval(MonthDayNano)", text
    raise TypeError(f"a parameter cannot be this {type(value).__module__}.{type(value).__qualname__}")


def encode_decimal(value: Decimal) -> Encoded:
    text = f"{value:f}"
    whole, _, fraction = text.lstrip("-0").partition(".")
    digits = max(len(whole) + len(fraction), 1)
    if not value.is_finite() or digits > MOST_DIGITS:
        raise ValueError(f"{value} is not a number of up to {MOST_DIGITS} digits")
    return f"Decimal128({digits}, {len(fraction)})", text
