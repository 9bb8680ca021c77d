"""What the real trace and klog libraries print, and Fluent's Go client."""

import json
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import SAMPLE
from tests.support.peers import program
from tests.support.reading import convert, read

# A comma that a key follows is a new field to any reader, so values leave that one thing out.
_AWKWARD = st.sampled_from(
    [", ", ":", " ", '"', "\\", "]", "[", "\nx", "\n\n", "µ", "=", "{}", "<nil>", "::1", "a", "5ms", "*/*", "\t"]
)
_VALUES = st.lists(_AWKWARD, max_size=5).map("".join)
_NAMES = st.text(min_size=1, max_size=12)
_FIELDS = st.dictionaries(
    st.sampled_from(["accept", "client", "resource", "type", "name", "err"]), _VALUES, max_size=4
).map(lambda fields: [list(pair) for pair in fields.items()])
_STEPS = st.fixed_dictionaries({"Name": _NAMES, "Fields": _FIELDS})


def _traces(items):
    return st.fixed_dictionaries({"Name": _NAMES, "Fields": _FIELDS, "Items": st.lists(items, max_size=3)})


def printed(**document):
    command = [program("blocks"), "-v=4"]
    return subprocess.run(command, input=json.dumps(document).encode(), capture_output=True, check=True).stderr


def as_given(item):
    found = {"Name": item.name, "Fields": [list(pair) for pair in item.fields.items()]}
    return found | ({"Items": [as_given(each) for each in item.items]} if hasattr(item, "items") else {})


@settings(max_examples=150)
@given(st.lists(_traces(st.recursive(_STEPS, _traces, max_leaves=5)), min_size=1, max_size=3))
def test_traces_round_trip(traces):
    text = printed(Traces=traces)
    blocks = [record.block for record in read(text)]
    assert [as_given(block.root) for block in blocks] == traces
    assert all(block.complete for block in blocks)
    spans = {span.span_id: span for span in convert(text).spans}
    for span in spans.values():
        parent = spans.get(span.parent_id, span)
        assert parent.start <= span.start <= span.end <= parent.end


@settings(max_examples=150)
@given(
    _NAMES,
    st.dictionaries(
        st.sampled_from(["err", "pod", "a.b"]), _VALUES | st.text(st.characters(codec="utf-8", exclude_characters="\n"))
    ),
)
def test_structured_records_round_trip(message, pairs):
    (record,) = read(printed(Records=[{"Name": message, "Fields": list(pairs.items())}]))
    # klog ends a multi-line value with a newline whether or not it had one.
    assert (record.message, record.attributes or {}) == (
        message,
        {key: value.removesuffix("\n") for key, value in pairs.items()},
    )


def test_fluents_go_client_with_acks(serve, backend):
    subprocess.run([program("sender"), f"-port={serve.forward}"], input=SAMPLE.read_bytes(), check=True, timeout=120)
    serve.wait_until_idle()
    expected = convert(SAMPLE.read_bytes())
    assert (backend.output.span_facts(), sorted(backend.output.bodies)) == (
        expected.span_facts(),
        sorted(expected.bodies),
    )
