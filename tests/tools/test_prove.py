import random

import pytest
import z3

from tools.integer_solver import solve
from tools.prove import PASSED, REFUTED, TIMED_OUT, fault_in

pytestmark = pytest.mark.slow

WORD = z3.BitVecSort(256)
MUL, DIV, MOD = (z3.Function(f"f_evm_bv{name}_256", WORD, WORD, WORD) for name in ("mul", "udiv", "urem"))
X, Y = z3.BitVecs("x y", 256)
SIZE = 2**256


def flag(condition):
    return z3.If(condition, z3.BitVecVal(1, 256), z3.BitVecVal(0, 256))


# A term as halmos writes it, and what the EVM makes of it.
OPERATIONS = {
    "sum": (X + Y, lambda x, y: (x + y) % SIZE),
    "difference": (X - Y, lambda x, y: (x - y) % SIZE),
    "product": (MUL(X - Y, Y), lambda x, y: (x - y) * y % SIZE),
    "quotient": (DIV(X - Y, Y), lambda x, y: y and (x - y) % SIZE // y),
    "remainder": (MOD(X + Y, Y), lambda x, y: y and (x + y) % SIZE % y),
    "shift left": (X << 8, lambda x, y: (x << 8) % SIZE),
    "shift right": (z3.LShR(X - Y, 8), lambda x, y: (x - y) % SIZE >> 8),
    "mask": ((X + Y) & 0xFFFF, lambda x, y: (x + y) & 0xFFFF),
    "maximum": (X ^ MUL(X ^ Y, flag(z3.UGT(Y, X))), max),
}


@pytest.mark.parametrize(("term", "expected"), OPERATIONS.values(), ids=OPERATIONS)
def test_the_solver_allows_the_evms_result_and_no_other(term, expected):
    values = [0, 1, 2**255, SIZE - 1, random.Random(1).getrandbits(256)]
    for x in values:
        for y in values:
            given, right = [x == X, y == Y], term == expected(x, y)
            assert solve([*given, z3.simplify(right)]) == {X: x, Y: y}
            assert solve([*given, z3.simplify(z3.Not(right))]) is None


def test_the_solver_finds_an_overflow():
    values = solve([z3.Not(z3.ULE(X, X + Y))])
    assert values[X] + values[Y] >= SIZE


def test_the_solver_refuses_an_operation_that_it_does_not_know():
    with pytest.raises(NotImplementedError):
        solve([X ^ Y == 1])


PROVED = {"exitcode": PASSED, "num_bounded_loops": 0}
FALSE = {"exitcode": REFUTED, "models": [{"model": {"p": {"variable_name": "k", "value": 7}}}]}


def test_a_proof_stands_if_its_twin_fails():
    assert fault_in(PROVED, FALSE) is None


@pytest.mark.parametrize(
    ("result", "twin", "cause"),
    [
        (FALSE, FALSE, "false for k=7"),
        ({"exitcode": TIMED_OUT}, FALSE, "out of time"),
        ({"exitcode": 3}, FALSE, "code 3"),
        (PROVED | {"num_bounded_loops": 1}, FALSE, "loop"),
        (PROVED, PROVED, "assumptions"),
        (PROVED, {"exitcode": TIMED_OUT}, "assumptions"),
    ],
)
def test_anything_less_is_no_proof(result, twin, cause):
    assert cause in fault_in(result, twin)
