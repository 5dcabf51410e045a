"""The solver that halmos calls: it restates a query about 256-bit words as one about whole numbers, for Z3.

A solver that works bit by bit cannot finish on the products of several unknowns that the confirm rule and the pay are
made of. The restatement is exact, wrapping included, and an operation that it does not know is an error.
"""

import math
import sys
from collections.abc import Iterator
from functools import cache
from itertools import count, product
from typing import NamedTuple

import z3


class Number(NamedTuple):
    """A whole number from `low` to `high`. It stands for the word that it equals once wrapped."""

    term: z3.ArithRef
    low: int
    high: int


class Restatement:
    def __init__(self, query: list[z3.BoolRef]) -> None:
        self.unknowns: dict[z3.BitVecRef, z3.ArithRef] = {}
        # The query's conditions, the ranges of its unknowns, and what defines each quotient and remainder.
        self.facts: list[z3.BoolRef] = []
        self.number, self.word, self.divide = cache(self.number), cache(self.word), cache(self.divide)
        for condition in query:
            self.facts.append(self.truth(condition))

    def follows(self, claim: z3.BoolRef) -> bool:
        """Whether a short search shows that the facts so far imply it."""
        solver = z3.SimpleSolver()
        solver.set(rlimit=50_000)
        solver.add(*self.facts, z3.Not(claim))
        return solver.check() == z3.unsat

    def truth(self, node: z3.BoolRef) -> z3.BoolRef:
        parts = node.children()
        match node.decl().name():
            case "true" | "false" | "not" | "and" | "or":
                return node.decl()(*map(self.truth, parts)) if parts else node
            case "=" if z3.is_bv(parts[0]):
                return self.word(parts[0]).term == self.word(parts[1]).term
            case "bvule":
                return self.word(parts[0]).term <= self.word(parts[1]).term
        raise NotImplementedError(node.decl())

    def word(self, node: z3.BitVecRef) -> Number:
        """The word's own value, from zero up."""
        number, size = self.number(node), 2 ** node.size()
        term, low, high = number
        if low >= 0 and high < size:
            return number
        if self.follows(z3.And(term >= 0, term < size) if high >= size else term >= 0):
            return Number(term, 0, min(high, size - 1))
        if low >= -size and high < size:
            return Number(z3.If(term < 0, term + size, term), 0, size - 1)
        return Number(term % size, 0, size - 1)

    def number(self, node: z3.BitVecRef) -> Number:
        parts = node.children()
        match node.decl().name():
            case "bv":
                value = node.as_signed_long() if node.size() == 256 else node.as_long()
                return Number(z3.IntVal(value), value, value)
            case _ if not parts:
                term = self.unknowns[node] = z3.FreshInt("unknown")
                self.facts += [term >= 0, term < 2 ** node.size()]
                return Number(term, 0, 2 ** node.size() - 1)
            case "bvadd":
                terms, lows, highs = zip(*map(self.number, parts), strict=True)
                return Number(z3.Sum(terms), sum(lows), sum(highs))
            case "bvmul" | "f_evm_bvmul_256":
                factors = [self.number(part) for part in parts]
                ends = [math.prod(each) for each in product(*((f.low, f.high) for f in factors))]
                return Number(z3.Product([factor.term for factor in factors]), min(ends), max(ends))
            case "f_evm_bvudiv_256":
                return self.divide(*map(self.tidy, parts))[0]
            case "f_evm_bvurem_256":
                return self.divide(*map(self.tidy, parts))[1]
            case "concat":
                term, low, high = self.word(parts[0])
                for part in parts[1:]:
                    size, last = 2 ** part.size(), self.word(part)
                    term, low, high = term * size + last.term, low * size + last.low, high * size + last.high
                return Number(term, low, high)
            case "extract":
                unit = 2 ** node.params()[1]
                if unit == 1:
                    return self.number(parts[0])
                term, low, high = self.word(parts[0])
                return Number(term / unit, low // unit, high // unit)
            case "if":
                a, b = self.number(parts[1]), self.number(parts[2])
                term = z3.If(self.truth(parts[0]), a.term, b.term)
                return Number(term, min(a.low, b.low), max(a.high, b.high))
        raise NotImplementedError(node.decl())

    def tidy(self, node: z3.BitVecRef) -> Number:
        """With its sums in order, so that a division that is written in two ways has one quotient."""
        word = self.word(node)
        return word._replace(term=z3.simplify(word.term, sort_sums=True))

    def divide(self, x: Number, y: Number) -> tuple[Number, Number]:
        """The quotient and the remainder. The EVM makes both zero if the divisor is."""
        quotient, rest = z3.FreshInt("quotient"), z3.FreshInt("rest")
        exact = z3.And(x.term == quotient * y.term + rest, rest < y.term)
        self.facts += [quotient >= 0, rest >= 0, z3.If(y.term == 0, quotient + rest == 0, exact)]
        return Number(quotient, 0, x.high // max(y.low, 1)), Number(rest, 0, y.high)


def _cases(query: list[z3.BoolRef]) -> Iterator[list[z3.BoolRef]]:
    """Solady picks one of two words with `x ^ (x ^ y) * flag`. With each value of the flag in turn, no xor is left."""
    for index, condition in enumerate(query):
        if found := _product_with_flag(condition):
            node, flag, factor = found
            for side, value in (flag.arg(0), flag.arg(1)), (z3.Not(flag.arg(0)), flag.arg(2)):
                rest = [z3.simplify(z3.substitute(each, (node, factor * value))) for each in query[index:]]
                yield from _cases([*query[:index], side, *rest])
            return
    yield query


@cache
def _product_with_flag(node: z3.ExprRef) -> tuple[z3.BitVecRef, z3.BitVecRef, z3.BitVecRef] | None:
    parts = node.children()
    if found := next(filter(None, map(_product_with_flag, parts)), None):
        return found
    if node.decl().name() == "f_evm_bvmul_256":
        for flag, factor in parts, parts[::-1]:
            if flag.decl().name() == "if" and all(map(z3.is_bv_value, flag.children()[1:])):
                return node, flag, factor
    return None


def _search(facts: list[z3.BoolRef]) -> z3.ModelRef | None:
    """Goes on until it knows. How long that takes is much a matter of luck, so it starts afresh ever less often."""
    expand = z3.With("simplify", som=True)
    for attempt in count():
        solver = z3.Then(expand, "propagate-values", "solve-eqs", expand, "smt").solver()
        solver.set(random_seed=attempt, timeout=int(1000 * 1.3**attempt))
        solver.add(facts)
        if (result := solver.check()) != z3.unknown:
            break
    return solver.model() if result == z3.sat else None


def solve(query: list[z3.BoolRef]) -> dict[z3.BitVecRef, int] | None:
    """Values that meet all the conditions, or None if there are none."""
    for case in _cases(query):
        restated = Restatement(case)
        if (model := _search(restated.facts)) is not None:
            return {word: model.eval(term, True).as_long() for word, term in restated.unknowns.items()}
    return None


def main(path: str) -> None:
    # Halmos starts each query by defining the accounts' balances. Whatever read them would be an unknown operation.
    values = solve([condition for condition in z3.parse_smt2_file(path) if not _is_about_arrays(condition)])
    print("unsat" if values is None else "sat")
    for word, value in (values or {}).items():
        print(f"(define-fun {word} () (_ BitVec {word.size()}) (_ bv{value} {word.size()}))")


def _is_about_arrays(condition: z3.BoolRef) -> bool:
    return z3.is_eq(condition) and z3.is_array(condition.arg(0))


if __name__ == "__main__":
    main(sys.argv[1])
