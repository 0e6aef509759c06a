"""What all native stages have in common."""

import pytest
from support import here, raises

import infeed


@pytest.mark.parametrize(
    ("stage", "arguments"),
    [
        ("filter_length", ["absent"]),
        ("filter_length", ["tokens", 3, 2]),
        ("truncate", ["text", 1]),
        ("truncate", ["tokens", -1]),
        ("cast", ["text", "int32"]),
        ("select", ["absent"]),
        ("select", []),
        ("rename", [{"text": "tokens"}]),
        ("split", [[]]),
        ("split", [[1, float("nan")]]),
        ("repeat", [-1]),
        ("take", [-1]),
        ("skip", [-1]),
        ("skip_errors", [-1]),
    ],
)
def test_a_mistake_is_reported_when_the_dataset_is_built(stage, arguments):
    texts = infeed.from_arrays({"tokens": [[], [1], [1, 2], [1, 2, 300]], "text": list("abcé")})
    with raises("InvalidArgument", f"test_stages.py:{here() + 1}"):
        getattr(texts, stage)(*arguments)
