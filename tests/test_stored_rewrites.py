import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqagen.core.errors import BuildStopped
from vqagen.core.records import Rewrite
from vqagen.dataset.folder import Dataset
from vqagen.dataset.stored_rewrites import as_lines, read_accepted

TEXTS = st.text('a"\\,: é\n', max_size=4) | st.just('a", "shift": "')


@given(st.lists(st.tuples(TEXTS, st.sampled_from([None, "copy"]))), st.sets(TEXTS))
def test_passing_over_other_texts_loses_no_accepted_rewrite(tmp_path_factory, tried, wanted):
    outcomes = [Rewrite(text, "shift", "Why?", 1.0, reason) for text, reason in tried]
    dataset = Dataset(tmp_path_factory.mktemp("rewrites"))
    dataset.write("file", as_lines(outcomes))
    expected = [outcome for outcome in outcomes if outcome.reason is None and outcome.original in wanted]
    assert list(read_accepted(dataset, ["file"], wanted)) == expected


def test_a_file_that_is_cut_short_is_named_even_in_another_texts_line(tmp_path):
    (tmp_path / "file").write_bytes(as_lines([Rewrite("Other?", "shift", "Why?", 1.0, None)])[:-9])
    with pytest.raises(BuildStopped, match="file is damaged"):
        list(read_accepted(Dataset(tmp_path), ["file"], {"Mine?"}))
