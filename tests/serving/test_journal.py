from hypothesis import given
from hypothesis import strategies as st

from gbdtlr.serving.learning.journal import Clicked, Journal, Segment, Shown, segments, shown_between

KEYS = st.lists(st.integers(0, 3), min_size=1, max_size=4)
EVENTS = st.lists(st.builds(Shown, KEYS, st.binary()) | st.builds(Clicked, KEYS, st.just([])), min_size=1)


@given(EVENTS, st.floats(0, 1), st.booleans())
def test_a_torn_journal_gives_whole_events_from_its_start(tmp_path_factory, events, share, zeroed):
    folder, ends = tmp_path_factory.mktemp("journal"), []
    journal, path = Journal(folder, Segment(0, 0)), Segment(0, 0).path(folder)
    for event in events:
        journal.append(event)
        ends.append(path.stat().st_size)
    journal.seal()
    journal.sync()
    whole = path.read_bytes()
    path.write_bytes(torn := whole[: int(share * len(whole))].ljust(zeroed * len(whole), b"\0"))
    assert list(Segment(0, 0).events(folder)) == events[: sum(torn[:end] == whole[:end] for end in ends)]


@given(st.lists(st.tuples(KEYS, st.booleans())), st.integers(0, 20), st.integers(0, 20))
def test_impressions_are_found_by_number_across_segments(tmp_path_factory, requests, start, count):
    folder, shown = tmp_path_factory.mktemp("journal"), []
    journal = Journal(folder, Segment(0, 0))
    for at, (keys, sealed) in enumerate([*requests, ([0], True)]):
        journal.append(Shown(keys, b"%d" % at))
        shown += [(b"%d" % at, key) for key in keys if key]
        if sealed:
            journal.seal()
    journal.sync()
    found = [
        (one.body, key) for one in shown_between(folder, start, start + count) for key in one.keys if key
    ]
    assert found == shown[start : start + count]
    assert len(segments(folder)) == 1 + sum(sealed for _, sealed in requests)
