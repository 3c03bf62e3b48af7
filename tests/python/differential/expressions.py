"""Random expressions over a table of awkward values, for comparing lakecull's evaluator with DuckDB's.

A template's `{kind}` is a hole for an expression of that kind. Kinds in capitals are literals. Every expression reads a
column, and none is among the differences that docs/predicates.md lists.
"""

import re
from random import Random

COLUMNS: dict[str, tuple[str, list[str]]] = {
    "i8": ("TINYINT", ["0", "1", "-1", "7", "100", "127", "-128"]),
    "i32": ("INTEGER", ["0", "2", "-3", "15", "86400", "-250", "2147483647", "-2147483648"]),
    "i64": ("BIGINT", ["0", "5", "-7", "1711880430123", "4000000000", "9223372036854775807"]),
    "u8": ("UTINYINT", ["0", "3", "200", "255"]),
    "few": ("INTEGER", ["0", "1", "2", "3", "-1", "-2", "9"]),
    "money": ("DECIMAL(6,2)", ["0", "0.05", "-2.5", "4.99", "12.35", "9999.99", "-0.5"]),
    "big": ("DECIMAL(18,3)", ["1.005", "-7.5", "123456789012.345", "0"]),
    "f": ("FLOAT", ["0", "1.5", "-2.25", "1024"]),
    "d": ("DOUBLE", ["0", "0.5", "2.5", "-1.5", "0.1", "1234.5678", "1e15", "-3e9"]),
    "s": ("VARCHAR", ["", " a b ", "Héllo Wörld", "ab,cd,,e", "ß日本", "x_1%", "AbAb", "a@Test.com", "l\u0301\n2"]),
    "digits": ("VARCHAR", ["7", " 42 ", "-5", "1.5", "007", "abc", "", "300", "99999999999", "1e2"]),
    "stamp": ("VARCHAR", ["2024-02-29", "2024-03-31 10:20:30", "2024-1-5", "2023-02-29", "never"]),
    "day": ("DATE", ["2024-02-29", "2024-01-31", "2021-01-03", "1969-12-31", "2024-12-30", "2000-01-01"]),
    "ts": (
        "TIMESTAMP",
        ["2024-03-31 02:30:00", "2024-01-30 23:59:59.999999", "2024-01-31 00:00:00.5", "1969-12-31 22:15:07.25"],
    ),
    "tz": ("TIMESTAMPTZ", ["2024-03-30 23:30:00+00", "2024-03-31 01:00:00+00", "2023-10-29 12:00:00.125+00"]),
    "flag": ("BOOLEAN", ["true", "false"]),
    "doc": ("JSON", ['{"a": "x", "n": 2, "b": {"c": [1, 2.50, "é"]}}', '{"a": null, "n": "7"}', "[1, {}]", '"a"']),
    "tags": ("VARCHAR[]", ["[]", "[a, AbAb]", "[NULL, b]", "[7]"]),
}

LITERALS = {
    "INT": ["0", "1", "2", "3", "-1", "10", "100", "1000", "3000000000"],
    "FEW": ["0", "1", "2", "3", "-1", "-2", "12"],
    "DIVISOR": ["0", "2", "-3", "10", "3000000000"],
    "DEC": ["0.5", "1.25", "-2.5", "10.00"],
    "TEXT": ["''", "'a'", "'b'", "' '", "','", "'Ab'", "'ö'", "'7'"],
    "LIKE": ["'%a%'", "'a%'", "'_b%'", "'%.com'", "'%É%'", "'%'"],
    "REGEX": [r"'\w+'", r"'^a|b$'", r"'(?i)A(B)?'", r"'[\d,-]'", r"'\s\b'", r"'[^a-z]{2}'", "'.*'"],
    "UNIT": ["'year'", "'quarter'", "'month'", "'week'", "'day'", "'hour'", "'minute'", "'second'"],
    "SPAN": ["INTERVAL 1 DAY", "INTERVAL 1 MONTH", "INTERVAL 90 MINUTE", "INTERVAL '1 year 2 days'"],
    "WHEN": ["'2024-01-31'", "'2024-03-31'", "'2000-01-01'"],
    "FORMAT": ["'%Y-%m-%d %H:%M:%S.%f'", "'%a %b %-d %I%p %y'", "'%G-W%V-%u %j %U %W'", "'%A %B %c %g'"],
    "PATH": ["'a'", "'n'", "'b'", "'$.b.c[1]'", "'$.b.c[#-1]'", "'/b/c/0'", "1"],
    "CMP": ["=", "<>", "<", "<=", ">", ">="],
    "OP": ["+", "-", "*"],
    "WHOLE": ["TINYINT", "SMALLINT", "INTEGER", "BIGINT"],
    "PART": [
        *("year", "isoyear", "quarter", "month", "week", "day", "dayofweek", "isodow", "dayofyear", "hour", "minute"),
        *("second", "millisecond", "microsecond", "decade", "century"),
    ],
}

LEAVES = {
    "int": ["i8", "i32", "i64", "few", "few"],
    "dec": ["money", "big"],
    "float": ["f::DOUBLE", "d"],
    "text": ["s", "s", "digits"],
    "date": ["day"],
    "time": ["ts", "tz"],
    "bool": ["flag"],
}


def _for_any_kind(kind: str, literal: str) -> list[str]:
    templates = [
        "CASE WHEN {bool} THEN {@} ELSE {@} END",
        "CASE few WHEN 1 THEN {@} WHEN 2 THEN {#} END",
        "coalesce({@}, {@}, {#})",
        "nullif({@}, {@})",
        "greatest({@}, {@})",
        "least({@}, {#})",
    ]
    return [template.replace("@", kind).replace("#", literal) for template in templates]


TEMPLATES = {
    "int": [
        *_for_any_kind("int", "INT"),
        *("({int} {OP} {int})", "({int} {OP} {INT})", "({int} // {int})", "({int} % {DIVISOR})", "(- {int})"),
        *("(u8 {OP} {FEW})::BIGINT", "({int} & 6)", "abs({int})", "sign({dec})", "round(i32 // 4, {FEW})"),
        *("{int}::{WHOLE}", "TRY_CAST({int} AS {WHOLE})", "{dec}::{WHOLE}", "TRY_CAST({float} AS {WHOLE})"),
        *("digits::{WHOLE}", "TRY_CAST(digits AS {WHOLE})", "{bool}::INTEGER", "(doc->>'n')::INTEGER"),
        *(
            "length({text})",
            "strlen({text})",
            "strpos({text}, {TEXT})",
            "ascii({text})",
            "len(tags)",
            "json_array_length(doc)::BIGINT",
        ),
        *("{PART}({time})", "extract({PART} FROM {date})", "date_diff({UNIT}, {time}, {time})", "({date} - {date})"),
        *("date_diff({UNIT}, {date}, {date})", "epoch_ms({time})", "epoch_us({time})"),
    ],
    "dec": [
        *_for_any_kind("dec", "DEC"),
        *("({dec} {OP} {DEC})", "({dec} {OP} few)", "(money {OP} {dec})", "({dec} % {DEC})", "abs({dec})"),
        *("round({dec}, {FEW})", "floor({dec})", "ceil({dec})", "trunc({dec})", "{dec}::DECIMAL(8,1)"),
        *("TRY_CAST({int} AS DECIMAL(7,2))", "TRY_CAST(digits AS DECIMAL(4,1))", "d::DECIMAL(18,2)"),
    ],
    "float": [
        *_for_any_kind("float", "INT"),
        *("({float} {OP} {float})", "({int} / 4)", "(money / 3)", "({float} {OP} {DEC})", "(f * few)::DOUBLE"),
        *("round({float}, {FEW})", "floor({float})", "ceil({int})", "abs({float})", "sqrt({float})", "(few ** 2)"),
        *("epoch({time})", "TRY_CAST(digits AS DOUBLE)", "({float} // few)", "ln({float})", "log({int})", "exp(few)"),
    ],
    "text": [
        *_for_any_kind("text", "TEXT"),
        *("lower({text})", "upper({text})", "trim({text})", "ltrim({text}, {TEXT})", "rtrim({text})"),
        *("trim(BOTH {TEXT} FROM {text})", "({text} || {text})", "({text} || {int})", "concat({text}, {dec})"),
        *("concat_ws({TEXT}, {text}, {text})", "substr({text}, few)", "substring({text} FROM {FEW} FOR few)"),
        *("left({text}, few)", "right({text}, {FEW})", "lpad({text}, few, {TEXT})", "rpad({text}, 12, 'xy')"),
        *(
            "repeat({text}, few)",
            "reverse({text})",
            "strip_accents({text})",
            "replace({text}, {TEXT}, {TEXT})",
            "md5({text})",
        ),
        *(
            "translate({text}, 'abö', 'X')",
            "split_part({text}, {TEXT}, few)",
            "sha256({text})",
            "tags[few]",
            "string_split({text}, {TEXT})[few]",
        ),
        *("regexp_replace({text}, {REGEX}, '<\\0>')", "regexp_replace({text}, {REGEX}, '', 'g')"),
        *("regexp_extract({text}, {REGEX})", "regexp_extract({text}, '(.)(b)', 1)", "(doc->>{PATH})"),
        *("(doc->{PATH})::VARCHAR", "strftime({time}, {FORMAT})", "dayname({date})", "monthname({time})"),
        *("{time}::VARCHAR", "{dec}::VARCHAR", "{bool}::VARCHAR", "({time} - {time})::VARCHAR"),
    ],
    "date": [
        *_for_any_kind("date", "WHEN"),
        *("({date} + few)", "({date} - {FEW})", "{time}::DATE", "date({time})", "last_day({date})", "stamp::DATE"),
        *("TRY_CAST(stamp AS DATE)", "make_date(2024, few, 30)"),
    ],
    "time": [
        *_for_any_kind("time", "WHEN"),
        *("({time} + {SPAN})", "({time} - {SPAN})", "({date} + {SPAN})", "date_add({time}, {SPAN})"),
        *("({time} + INTERVAL (few) HOUR)", "({time} - few * INTERVAL 1 DAY)", "date_trunc({UNIT}, {time})"),
        *("date_trunc({UNIT}, {date})", "to_timestamp(i32)", "to_timestamp(i32 / 8)", "epoch_ms(i32)"),
        *("{time}::TIMESTAMP", "{date}::TIMESTAMPTZ", "({time} AT TIME ZONE 'Asia/Tokyo')"),
        *("strptime(stamp, '%Y-%m-%d')", "try_strptime(stamp, '%Y-%m-%d %H:%M:%S')", "TRY_CAST(stamp AS TIMESTAMP)"),
    ],
    "bool": [
        *("({int} {CMP} {INT})", "({int} {CMP} {int})", "({dec} {CMP} {DEC})", "({dec} {CMP} {int})"),
        *("({float} {CMP} {DEC})", "({text} {CMP} {text})", "({text} {CMP} {TEXT})", "({date} {CMP} {WHEN})"),
        *("({time} {CMP} {WHEN})", "({time} {CMP} {date})", "({int} BETWEEN {FEW} AND {INT})", "({int} IS NULL)"),
        *("({int} IN ({FEW}, {INT}))", "({text} NOT IN ({TEXT}, NULL))", "({int} = ANY([{FEW}, {INT}]))"),
        *("({text} LIKE {LIKE})", "({text} ILIKE {LIKE})", "({text} LIKE s)", "regexp_matches({text}, {REGEX})"),
        *("({text} SIMILAR TO {REGEX})", "contains({text}, {TEXT})", "starts_with({text}, {text})"),
        *(
            "ends_with({text}, {TEXT})",
            "list_contains(tags, {text})",
            "(s = ANY(tags))",
            "(tags <> [])",
            "list_has_any(tags, [s, {TEXT}])",
            "isinf(d / few)",
            "isfinite(d / few)",
            "(NOT {bool})",
        ),
        *("(flag AND few > {FEW})", "({bool} IS NOT TRUE)", "({bool} = flag)", "({text} IS DISTINCT FROM {text})"),
        *("((few, s) IN ((1, 'AbAb'), (2, NULL), (0, '')))", "((few, i8) {CMP} (1, 7))"),
    ],
}


def table(random: Random, rows: int) -> str:
    """A query for that many rows, numbered by `id`."""

    def cell(kind: str, values: list[str]) -> str:
        return f"NULL::{kind}" if random.random() < 0.12 else f"'{random.choice(values)}'::{kind}"

    lines = (f"({row}, {', '.join(cell(*column) for column in COLUMNS.values())})" for row in range(rows))
    return f"FROM (VALUES {', '.join(lines)}) AS v(id, {', '.join(COLUMNS)})"


def fill(random: Random, template: str, depth: int) -> str:
    """The template with an expression of up to that depth in each hole."""

    def one(hole: re.Match[str]) -> str:
        kind = hole[1]
        if kind in LITERALS:
            return random.choice(LITERALS[kind])
        if depth == 0 or random.random() < 0.3:
            return random.choice(LEAVES[kind])
        return fill(random, random.choice(TEMPLATES[kind]), depth - 1)

    return re.sub(r"\{([A-Za-z]+)\}", one, template)


def expressions(random: Random) -> list[tuple[str, str]]:
    """An expression from every template, each with its kind."""
    return [(kind, fill(random, template, random.randrange(3))) for kind in TEMPLATES for template in TEMPLATES[kind]]
