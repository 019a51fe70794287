import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pope_spark.errors import InputError
from pope_spark.files import json_stream
from pope_spark.files.json_stream import JsonStream

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
    max_leaves=12,
)


def read(text):
    stream = JsonStream(io.StringIO(text), "a.json")
    document = {key: list(stream.items()) for key in stream.keys()}  # noqa: SIM118 (not a dict)
    stream.finish()
    return document


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.text(), st.lists(VALUES, max_size=5), max_size=3), st.integers(1, 40), st.sampled_from([None, 1])
)
def test_any_document_comes_back_wherever_the_reads_cut_it(document, chunk, indent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK_CHARACTERS", chunk)
        assert read(json.dumps(document, indent=indent)) == document


@pytest.mark.parametrize("ending", ["1,]}", "1 2]}", '{"x": tru}]}', '"open', "1]", "1]} {}", "1], b: []}"])
def test_a_fault_is_reported_with_its_line(monkeypatch, ending):
    monkeypatch.setattr(json_stream, "_CHUNK_CHARACTERS", 32)
    with pytest.raises(InputError, match=r"a\.json, line 102: broken JSON"):
        read('{"a": [\n' + "1,\n" * 100 + ending)
