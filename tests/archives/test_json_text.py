import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestration.data_map.json_text import replaced, values_at
from tests.support.archives import archived_text, erase, restore

NAMES = st.text('ab"\\,:{]é ', max_size=3)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(DOCUMENTS, DOCUMENTS, st.sampled_from([None, 0, 2]))
def test_only_the_value_at_the_path_changes(before, after, indent):
    def text(value):
        return json.dumps({"x": before, "p": [after, {"q": value}], "y": after}, indent=indent)

    assert values_at(text("it"), ("p", "1", "q")) == ["it"]
    assert replaced(text("it"), ("p", "-1", "q"), None) == text(None)
    assert replaced(text("it"), ("p", "2", "q"), None) == text("it")


@pytest.mark.slow
def test_an_erasure_leaves_all_other_bytes_of_a_document(shop):
    text = '{"n":1.10, "e" : 1E400,"who":"ONE", "big":12345678901234567890.0,\n"who":"ONE","u":"é"}'
    shop.sql("ALTER TABLE orders ADD doc json, ADD bin jsonb")
    shop.sql(
        "UPDATE orders SET doc = %s::text::json, bin = %s::text::jsonb WHERE id = 1", text, text
    )
    normal = shop.value("SELECT bin::text FROM orders WHERE id = 1")
    shop.configure(
        map={"orders": {"personal": {"doc->who": "null", "bin->who": {"constant": "ü"}}}}
    )
    shop.run("tidy")
    assert (erase(shop).state, "ONE" in archived_text()) == ("done", False)
    assert restore(shop).reasons == set()
    [restored] = shop.sql("SELECT doc::text, bin::text FROM orders WHERE id = 1")
    assert restored == (text.replace('"ONE"', "null"), normal.replace("ONE", "ü"))
