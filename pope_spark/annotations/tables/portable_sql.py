"""Rewrite a `--where` condition so that Sail selects the rows that Spark 4.1 selects, or refuse it.

Sail parses and evaluates SQL with code of its own. `tests/annotations/test_portable_sql.py` compares the two engines.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/ | `(?:[^`]|``)*`
    | [rR]'[^']*' | [rR]"[^"]*" | '(?:[^'\\]|\\.|'')*' | "(?:[^"\\]|\\.|"")*"
    | (?:\d+\.\d*|\.\d+)\w* | \w+ | \s+ | .""",
    re.VERBOSE | re.DOTALL,
)
_DECIMAL = re.compile(r"\d+\.\d*|\.\d+")
_FLOAT_TYPE = re.compile(r"\b(float|double)\b")
_FLOAT_AS_TEXT = "a floating-point number as text"
#: Words that may stand before a parenthesis without being a function.
_KEYWORDS = frozenset(
    {"and", "or", "not", "in", "between", "case", "when", "then", "else", "like", "ilike", "from", "div", "decimal"}
)
#: The functions that give the same values on both engines, after the rewrites below.
_PORTABLE_FUNCTIONS = frozenset(
    {"cast", "try_cast", "int", "bigint", "double", "string", "date", "coalesce", "nvl", "ifnull", "nullif", "if"}
    | {
        "isnull",
        "isnotnull",
        "isnan",
        "greatest",
        "least",
        "abs",
        "round",
        "floor",
        "ceil",
        "mod",
        "pmod",
        "try_divide",
    }
    | {"lower", "upper", "length", "trim", "ltrim", "rtrim", "substr", "substring", "left", "right", "concat", "lpad"}
    | {"startswith", "endswith", "contains", "instr", "replace", "split", "split_part", "substring_index"}
    | {"rlike", "regexp", "regexp_like", "regexp_extract", "regexp_replace", "get_json_object"}
    | {"array", "size", "array_size", "cardinality", "array_contains", "element_at", "try_element_at"}
    | {"year", "quarter", "month", "day", "dayofmonth", "dayofweek", "hour", "minute", "to_date", "to_timestamp"}
    | {"datediff", "date_add", "date_sub", "current_date", "current_timestamp", "now"}
    | {"hash", "xxhash64", "crc32", "md5", "sha1", "sha2"}
)
_REGEX_FUNCTIONS = frozenset({"rlike", "regexp", "regexp_like", "regexp_extract", "regexp_replace", "split"})
#: These classes are ASCII in Java, and Unicode in Rust. Backslashes are doubled, as in a SQL literal.
_ASCII_CLASSES = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r" \\t\\n\\x0B\\f\\r"}
_LITERAL_ESCAPE = re.compile(r"\\\\(\\\\|.)|\\.", re.DOTALL)


class NotPortable(ValueError):
    """Its message names the part of a condition that Sail may evaluate differently from Spark."""


@dataclass(frozen=True)
class _Rewriter:
    #: The lower-case names of the condition's columns that hold floating-point numbers.
    float_columns: frozenset[str]

    def rewrite(self, tokens: Iterator[str], function: str = "") -> list[str]:
        """Consume the tokens up to the closing parenthesis, and return the text of each argument of `function`."""
        arguments: list[list[str]] = [[]]
        previous = ""
        for token in tokens:
            if token == ")":
                break
            if token == ",":
                arguments.append([])
            elif token == "(":
                name = previous if previous.isidentifier() and previous not in _KEYWORDS else ""
                if name:
                    _drop_last_word(arguments[-1])
                arguments[-1].append(self._call(name, self.rewrite(tokens, name)))
            elif token.startswith("'") and (previous in ("rlike", "regexp") or _is_pattern(function, arguments)):
                only_tests = function in ("rlike", "regexp", "regexp_like") or previous in ("rlike", "regexp")
                arguments[-1].append(_rust_regex(token, only_tests))
            else:
                arguments[-1].append(token)
            if not token.isspace():
                previous = token.lower()
        return ["".join(argument) for argument in arguments]

    def _call(self, name: str, arguments: list[str]) -> str:
        text = ",".join(arguments)
        if name and name not in _PORTABLE_FUNCTIONS:
            raise NotPortable(f"the function {name}")
        words = [token.lower().strip("`") for token in _TOKEN.findall(text)]
        makes_text = name in ("string", "concat") or (name.endswith("cast") and "string" in words)
        if makes_text and self.float_columns.intersection(words):
            raise NotPortable(_FLOAT_AS_TEXT)
        if name in ("left", "right") and len(arguments) == 2:  # Sail counts a negative length from the other end
            return f"{name}({arguments[0]}, greatest({arguments[1]}, 0))"
        if name == "isnan":  # Sail gives null for null
            return f"coalesce(isnan({text}), false)"
        if name == "array_contains" and len(arguments) == 2:  # Spark gives null, not false, if it meets a null
            array, value = arguments
            has_no_null = f"size(array_compact({array})) = size({array}) AND isnotnull({value})"
            return f"(CASE WHEN {name}({text}) OR {has_no_null} THEN {name}({text}) END)"
        return f"{name}({text})"


def portable_condition(where: str, column_types: Mapping[str, str], on_sail: bool) -> str:
    """Return the condition to give to the engine, or raise NotPortable.

    `column_types` has the Spark type of each column that the condition uses.
    """
    tokens = [_plain_literal(token) for token in _TOKEN.findall(where)]
    words = [token.lower().strip("`") for token in tokens if not token.isspace()]
    float_columns = frozenset(name.lower() for name, kind in column_types.items() if _FLOAT_TYPE.search(kind))
    # Beside a float or text, Spark reads 0.1 as a double, whereas Sail rounds the other side to a decimal.
    has_floats = float_columns or {"/", "double", "float", "try_divide"}.intersection(words)
    is_exact = {"*", "+", "-", "%"}.intersection(words) or any("decimal" in kind for kind in column_types.values())
    if (has_floats or not is_exact) and "interval" not in words:
        tokens = [f"{token}D" if _DECIMAL.fullmatch(token) else token for token in tokens]
    if not on_sail or tokens.count("(") != tokens.count(")"):  # the engine reports a syntax error
        return "".join(tokens)
    _check_like_patterns([token for token in tokens if not token.isspace()])
    if any("|" in pair and float_columns.intersection(pair) for pair in pairwise(words)):
        raise NotPortable(_FLOAT_AS_TEXT)
    remaining = iter(tokens)
    rewritten = ",".join(_Rewriter(float_columns).rewrite(remaining))
    return "".join(tokens) if list(remaining) else rewritten


def conjuncts(condition: str) -> list[str]:
    """Split a condition at its top-level ANDs. One with a top-level OR is a single term."""
    tokens = [token for token in _TOKEN.findall(condition) if not token.startswith(("--", "/*"))]
    terms: list[list[str]] = [[]]
    depth = open_ranges = 0
    outermost = []
    for token in tokens:
        word = token.lower()
        depth -= word in (")", "]", "end")
        if depth == 0 and not token.isspace():
            outermost.append(word)
        open_ranges += depth == 0 and word == "between"
        if depth == 0 and word == "and" and not open_ranges:
            terms.append([])
        else:
            open_ranges -= depth == 0 and word == "and"
            terms[-1].append(token)
        depth += word in ("(", "[", "case")
    if depth or "or" in outermost:  # a depth is left if a column is called `end`
        return [condition]
    if outermost == ["(", ")"]:
        return conjuncts("".join(tokens).strip()[1:-1])
    return [condition] if len(terms) == 1 else [each for term in terms for each in conjuncts("".join(term))]


def widened(condition: str) -> Iterator[str]:
    """Yield the condition once for each `*`, `+` or `-` between two operands, with that one computed in decimals."""
    tokens, previous = _TOKEN.findall(condition), "("
    for index, token in enumerate(tokens):
        follows_operand = previous not in _KEYWORDS and re.fullmatch(r"[\w`)\]]", previous[-1])
        if token in ("*", "+", "-") and follows_operand and not re.fullmatch(r"[\d.]+e", previous):
            neutral = "* CAST(1 AS DECIMAL(1, 0)) " if token == "*" else "+ CAST(0 AS DECIMAL(1, 0)) "
            yield "".join([*tokens[:index], neutral, *tokens[index:]])
        if not token.isspace():
            previous = token.lower()


def _plain_literal(token: str) -> str:
    """Spell a string literal with single quotes and backslashes. Sail and Spark 4.0 read 'a''b' as 'a' and 'b'."""
    if re.fullmatch(r"""[rR](['"]).*\1""", token, re.DOTALL):
        return "'" + re.sub(r"([\\'])", r"\\\1", token[2:-1]) + "'"
    quote = token[0]
    if quote not in "'\"" or len(token) == 1:
        return token
    escaped = {"'": r"\'", "''": r"\'", '""': '"'}
    pattern = r"\\.|''" if quote == "'" else r"""\\.|""|'"""
    return "'" + re.sub(pattern, lambda found: escaped.get(found[0], found[0]), token[1:-1], flags=re.DOTALL) + "'"


def _check_like_patterns(tokens: list[str]) -> None:
    """Refuse a backslash that escapes nothing. Spark does so too, whereas Sail ignores it."""
    for before, token, after in zip(tokens, tokens[1:], [*tokens[2:], ""], strict=False):
        if before.lower() in ("like", "ilike") and after.lower() != "escape":
            escaped = {found[1] for found in _LITERAL_ESCAPE.finditer(token)}
            if escaped - {None, "_", "%", "\\\\"}:
                raise NotPortable(f"the pattern {token}, in which one backslash must be written as four")


def _is_pattern(function: str, arguments: list[list[str]]) -> bool:
    is_operand = function in ("rlike", "regexp") and len(arguments) == 1  # `a RLIKE ('b')`
    return is_operand or (function in _REGEX_FUNCTIONS and len(arguments) == 2)


def _rust_regex(literal: str, only_tests: bool) -> str:
    """Translate the SQL literal of a Java regular expression for Rust's library, which Sail uses.

    `only_tests` says that the matched text is not used, so a final `$` may consume the line break that Java allows.
    """

    def translated(found: re.Match[str]) -> str:
        letter = found[1] or ""
        if letter in ("b", "B", "v", "h", "<", ">"):
            raise NotPortable(f"\\{letter} in a regular expression")
        if letter.lower() in _ASCII_CLASSES:
            return f"[{'^' if letter.isupper() else ''}{_ASCII_CLASSES[letter.lower()]}]"
        return found[0]

    if "[:" in literal and ":]]" in literal:
        raise NotPortable("a class such as [:alpha:] in a regular expression")
    if "(?i" in literal and not literal.isascii():
        raise NotPortable("(?i) with letters that are not ASCII")
    if only_tests and literal.endswith("$'") and not literal.endswith("\\$'"):
        literal = literal[:-2] + r"\\r?\\n?$'"
    return _LITERAL_ESCAPE.sub(translated, literal)


def _drop_last_word(tokens: list[str]) -> None:
    while tokens.pop().isspace():
        pass
