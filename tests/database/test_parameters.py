from hypothesis import given
from hypothesis import strategies as st

from orchestration.database.queries import compose, identifier, literal

texts = st.text(st.sampled_from("a \\\"'{},%ü\n$")) | st.just("NULL")


def test_any_text_arrives_as_text_in_lists_literals_and_names(app):
    with app.database() as database, database.transaction() as tx:

        @given(st.lists(texts, min_size=1))
        def round_trip(keys):
            name = identifier(f"n{keys[0][:20]}")
            query = compose("SELECT %(keys)s::text[], {} AS {}", literal(keys[0]), name)
            assert tx.tuples(query, keys=keys) == [(keys, keys[0])]

        round_trip()
