import gc

import numpy as np
import pandas as pd
import pytest

import arcweld

TOTAL = arcweld.Program("|v: vec[i64]| sum(v)")


def test_arrays_go_in_and_out():
    program = arcweld.Program("|v: vec[f64], limit: f64| map(filter(v, |x| x < limit), |x| x * 2.0)")
    numbers = np.linspace(0, 1, 100_001)
    result = program(numbers, 0.5)
    del program
    gc.collect()
    assert result.dtype == np.float64 and np.array_equal(result, numbers[numbers < 0.5] * 2)


@pytest.mark.parametrize("kind", ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64"])
@pytest.mark.parametrize("length", [0, 11])
def test_each_scalar_keeps_its_type(kind, length):
    dtype = "bool" if kind == "bool" else f"{kind[0]}{int(kind[1:]) // 8}"
    numbers = np.arange(-3, length - 3).astype(dtype)
    result = arcweld.Program(f"|v: vec[{kind}]| map(v, |x| x)")(numbers)
    assert result.dtype == numbers.dtype and np.array_equal(result, numbers)


def test_arrays_are_read_in_place():
    numbers = np.arange(10)
    assert np.shares_memory(arcweld.Program("|v: column[i64]| slice(v, 2L, 5L)")(numbers), numbers)


def test_other_sequences_are_converted():
    numbers = np.arange(10)
    for same in numbers.astype("i2"), numbers.astype(">i8"), numbers[::-1], pd.Series(numbers), range(10):
        assert TOTAL(same) == 45
    assert TOTAL(numbers[::2]) == 20


def test_structs_strings_optionals_and_dictionaries():
    program = arcweld.Program("""|rows: vec[{str, opt[i32]}], names: dict[u8, str]| {
        result(for(rows, dictmerger[str, opt[i32], max], |b, i, row| merge(b, row))),
        lookup(names, 200u8),
        [1i128 << 100i128]
    }""")
    result = program([("é", 4), ("b", None), ("é", 9)], {200: b"\xff"})
    assert result == ({"é": 9, "b": None}, b"\xff", [2**100])


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        (lambda: arcweld.Program("|x: i32| x + 1L"), arcweld.ProgramError, r"x \+ 1L"),
        (lambda: arcweld.Program("|x: i32| 1 / x")(0), arcweld.ExecutionError, "zero"),
        (lambda: arcweld.Program("|x: u8| x")(256), OverflowError, "256 is no u8"),
        (lambda: TOTAL(), TypeError, "takes 1"),
        (lambda: TOTAL(np.array([0.5])), TypeError, "float64"),
        (lambda: TOTAL(np.zeros((2, 2), "i8")), TypeError, "1 dimension"),
        (lambda: TOTAL(np.ma.array([1, 2], mask=[0, 1])), TypeError, "mask"),
    ],
)
def test_mistakes_are_named(call, exception, words):
    with pytest.raises(exception, match=words):
        call()
