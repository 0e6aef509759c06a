"""csv.jsonl: DecodeCSV."""

import random
from collections.abc import Sequence
from typing import Any

from .suite import Case, Suite
from .tensors import Json, random_tensor, strings, tensor

_TYPES = ("int32", "int64", "float32", "float64", "string")
INT, FLOAT, TEXT = tensor("int32", []), tensor("float32", []), strings([])
INT_OR, FLOAT_OR, TEXT_OR = tensor("int32", [-1]), tensor("float32", [0.5]), strings(["none"])

# Name: (records, record_defaults, attributes).
_RECORDS: dict[str, tuple[Any, list[Json], Json]] = {
    "three_types": (["1,2.5,a", "-3,4,b c"], [INT, FLOAT, TEXT], {}),
    "scalar_record": ("1,a", [INT, TEXT], {}),
    "matrix_of_records": ([["1", "2"], ["3", "4"]], [INT], {}),
    "no_records": ([], [INT, TEXT], {}),
    "defaults": ([",,", "1,,x"], [INT_OR, FLOAT_OR, TEXT_OR], {}),
    "scalar_default": ([","], [tensor("int32", 4), strings("s")], {}),
    "default_of_two_values": (["1"], [tensor("int32", [1, 2])], {}),
    "required_number_missing": (["1,"], [INT, INT], {}),
    "required_string_missing": ([",1"], [TEXT, INT], {}),
    "empty_record_one_column": ([""], [INT_OR], {}),
    "empty_record_two_columns": ([""], [INT_OR, INT_OR], {}),
    "too_few_fields": (["1"], [INT, INT_OR], {}),
    "too_many_fields": (["1,2,3"], [INT, INT], {}),
    "trailing_delimiter": (["1,2,"], [INT, INT], {}),
    "one_bad_record": (["1", "x", "3"], [INT], {}),
    "string_keeps_spaces": ([" a , "], [TEXT, TEXT_OR], {}),
    "binary_string": ([b"\0\xff,\xc3\xa9"], [TEXT, TEXT], {}),
    "blank_number": ([" ,1"], [INT_OR, INT], {}),
    "quoted_delimiter": (['"a,b",c'], [TEXT, TEXT], {}),
    "quoted_quote": (['"a""b",""""'], [TEXT, TEXT], {}),
    "quoted_newline": (['"a\nb\r\n",c'], [TEXT, TEXT], {}),
    "quoted_numbers": (['"1"," 2.5 "'], [INT, FLOAT], {}),
    "quoted_empty_with_default": (['"",""'], [TEXT_OR, INT_OR], {}),
    "quoted_empty_required": (['"",1'], [TEXT, INT], {}),
    "quoted_then_empty": (['"a",'], [TEXT, TEXT_OR], {}),
    "quote_inside_unquoted": (['a"b'], [TEXT], {}),
    "quote_not_closed": (['"ab'], [TEXT], {}),
    "quote_alone": (['"'], [TEXT_OR], {}),
    "quote_not_doubled": (['"a"b"'], [TEXT], {}),
    "backslash_is_no_escape": (['"a\\",b'], [TEXT, TEXT], {}),
    "space_before_quote": (['a, "b"'], [TEXT, TEXT], {}),
    "space_after_quote": (['"a" ,b'], [TEXT, TEXT], {}),
    "quotes_off": (['"a,b"c'], [TEXT, TEXT], {"use_quote_delim": False}),
    "quotes_off_number": (['"1"'], [INT], {"use_quote_delim": False}),
    "trailing_newline": (["1,a\n"], [INT, TEXT], {}),
    "trailing_cr": (["1,2\r"], [INT, INT], {}),
    "leading_newline": (["\n1,a"], [INT, TEXT], {}),
    "newline_after_delimiter": (["1,\na"], [INT, TEXT], {}),
    "tab_delimiter": (["1\ta,b"], [INT, TEXT], {"field_delim": "\t"}),
    "space_delimiter": (["1  2"], [INT, INT_OR, INT], {"field_delim": " "}),
    "long_delimiter": (["1::2"], [INT, INT], {"field_delim": "::"}),
    "empty_delimiter": (["1"], [INT], {"field_delim": ""}),
    "na_value": (["NA,NA,NA", ",,na"], [INT_OR, FLOAT_OR, TEXT_OR], {"na_value": "NA"}),
    "na_value_quoted": (['"NA"'], [TEXT_OR], {"na_value": "NA"}),
    "na_value_with_space": ([" NA"], [INT_OR], {"na_value": "NA"}),
    "na_value_required": (["NA"], [TEXT], {"na_value": "NA"}),
    "na_value_is_a_number": (["0", "00"], [INT_OR], {"na_value": "0"}),
    "select": (["1,x,3,y"], [INT, INT], {"select_cols": [0, 2]}),
    "select_last_empty": (["1,2,"], [INT_OR], {"select_cols": [2]}),
    "select_skips_quoted": (['"a,b",2'], [INT], {"select_cols": [1]}),
    "select_uneven_records": (["1,2", "3,4,5,6"], [INT], {"select_cols": [1]}),
    "select_bad_quote_before": (['a"b,2'], [INT], {"select_cols": [1]}),
    "select_bad_quote_after": (['1,a"b'], [INT], {"select_cols": [0]}),
    "select_beyond_end": (["1,2"], [INT_OR], {"select_cols": [2]}),
    "select_unsorted": (["1,2"], [INT, INT], {"select_cols": [1, 0]}),
    "select_repeated": (["1,2"], [INT, INT], {"select_cols": [0, 0]}),
    "select_negative": (["1,2"], [INT], {"select_cols": [-1]}),
    "select_count_differs": (["1,2"], [INT], {"select_cols": [0, 1]}),
}

# Name: (dtypes, fields). Each field is decoded by itself, as each dtype.
_INTS, _FLOATS = ("int32", "int64"), ("float32", "float64")
_NUMBERS: dict[str, tuple[Sequence[str], list[str]]] = {
    "int_spaces": (_INTS, [" 1", "1 ", "\t1\t", "1 2", "- 1"]),
    "int_signs": (_INTS, ["-0", "+1", "--1", "-"]),
    "int_notations": (_INTS, ["007", "0x10", "1.0", "1e3", "1_000", "12a"]),
    "int32_limits": (["int32"], [str(n) for n in (2**31 - 1, 2**31, -(2**31), -(2**31) - 1)]),
    "int64_limits": (["int64"], [str(n) for n in (2**63 - 1, 2**63, -(2**63), -(2**63) - 1)]),
    "float_spaces": (_FLOATS, [" 1.5", "1.5 ", "\t1.5\t", "1 .5", "- 1", " "]),
    "float_notations": (_FLOATS, ["1.", ".5", "+1", "-0", "1E3", "1e-2", "010", ".", "1e", "1f"]),
    "float_hexadecimal": (_FLOATS, ["0x10", "-0X1f", "0x1.8p1"]),
    "float_nan_and_inf": (_FLOATS, ["nan", "NaN", "-nan", "inf", "-INF", "+inf", "Infinity"]),
    "float_out_of_range": (_FLOATS, ["1e39", "-1e400", "1e-46", "1e-400"]),
    "float_rounding": (_FLOATS, ["0.1", "16777217", "9007199254740993", "1e-45"]),
    "float_many_digits": (_FLOATS, ["0." + "3" * n for n in (29, 30, 60)]),
}


def _decode(case: Case, records: Any, defaults: Sequence[Json], **attributes: Any) -> None:
    case.step("decode_csv", records=strings(records), record_defaults=defaults, **attributes)


def directed(suite: Suite) -> None:
    for name, (records, defaults, attributes) in _RECORDS.items():
        with suite.case(f"record/{name}") as case:
            _decode(case, records, defaults, **attributes)
    for name, (dtypes, fields) in _NUMBERS.items():
        with suite.case(f"number/{name}") as case:
            for dtype in dtypes:
                for field in fields:
                    _decode(case, [field], [tensor(dtype, [])])


def _random_field(rng: random.Random, dtype: str, delimiter: str) -> str:
    if rng.random() < 0.12:
        return rng.choice(("", "", "NA"))
    if dtype == "string":
        text = "".join(rng.choices(f'abc "\n{delimiter}', k=rng.randint(1, 5)))
    elif dtype in _INTS:
        text = str(rng.randint(-(10**9), 10**9) // 10 ** rng.randint(0, 8))
    else:
        text = format(rng.uniform(-1000, 1000), rng.choice((".0f", ".3f", ".2e", ".12g")))
    if dtype != "string" and rng.random() < 0.2:
        text = f" {text} "
    needs_quotes = any(letter in text for letter in f'"\n{delimiter}')
    if needs_quotes or rng.random() < 0.15:
        return '"' + text.replace('"', '""') + '"'
    return text


def _random_table(case: Case) -> None:
    rng = case.rng
    types, delimiter = rng.choices((*_TYPES, "string"), k=rng.randint(2, 5)), rng.choice(",,;|\t")
    records = [
        delimiter.join(_random_field(rng, dtype, delimiter) for dtype in types)
        for _ in range(rng.randint(1, 4))
    ]
    selected = None
    if rng.random() < 0.3:
        selected = sorted(rng.sample(range(len(types)), rng.randint(1, len(types))))
        types = [types[column] for column in selected]
    defaults = [random_tensor(rng, dtype, [int(rng.random() < 0.8)]) for dtype in types]
    na_value = rng.choice(("NA", "NA", None))
    _decode(case, records, defaults, field_delim=delimiter, na_value=na_value, select_cols=selected)


def seeded(suite: Suite) -> None:
    suite.random_cases("table", 40, _random_table)
