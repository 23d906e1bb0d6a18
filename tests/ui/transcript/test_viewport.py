from hypothesis import given
from hypothesis import strategies as st

from termchat.ui.transcript.branch_layout import RowPosition
from termchat.ui.transcript.viewport import Viewport


class Heights(list):
    height = list.__getitem__

    def places(self):
        return [
            RowPosition(index, row) for index, height in enumerate(self) for row in range(height)
        ]


sheets = st.lists(st.integers(1, 12), min_size=1, max_size=8).map(Heights)


def shown(viewport):
    return [RowPosition(index, row) for index, rows in viewport.visible() for row in rows]


@given(sheets, st.integers(1, 10), st.lists(st.tuples(st.integers(-20, 20), st.integers(0, 3))))
def test_it_scrolls_and_follows_like_a_window_on_a_flat_list(branch, height, steps):
    viewport = Viewport(branch, height)
    top = max(sum(branch) - height, 0)
    for rows, growth in steps:
        viewport.scroll(rows)
        end = max(sum(branch) - height, 0)
        top = min(max(top + rows, 0), end)
        assert shown(viewport) == branch.places()[top : top + height]
        assert viewport.following == (top == end)
        branch[-1] += growth
        top = max(sum(branch) - height, 0) if top == end else top
        assert shown(viewport) == branch.places()[top : top + height]


@given(sheets, st.integers(1, 10), st.integers(0, 60), st.data())
def test_a_message_is_brought_in_as_far_as_it_fits(branch, height, rows, data):
    viewport = Viewport(branch, height)
    viewport.scroll(-rows)
    index = data.draw(st.integers(0, len(branch) - 1))
    viewport.scroll_into_view(RowPosition(index, 0), RowPosition(index, branch[index] - 1))
    assert len(dict(viewport.visible())[index]) == min(branch[index], height)
