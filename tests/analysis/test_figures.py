import subprocess
import sys

import pyarrow as pa
import pytest

from sensebase.errors import InputError
from sensebase.output.figures import check_figure_path, draw_comparison, panel_grid, save_figure


def table(*rows):
    names = ("model", "layer", "method", "f1", "empty")
    return pa.Table.from_pylist([dict(zip(names, (*row, None), strict=True)) for row in rows])


def test_layers_give_a_line_per_model_and_series():
    rows = table(("a", 2, "x", 20.0), ("a", 1, "x", 10.0), ("a", 1, "y", 5.0), ("b", 1, "x", 7.0))
    figure = draw_comparison(rows, ["f1", "empty"])
    (panel,) = figure.axes
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert dict(zip(labels, (line.get_xydata().tolist() for line in panel.lines), strict=True)) == {
        "a, x": [[1, 10], [2, 20]],
        "a, y": [[1, 5]],
        "b, x": [[1, 7]],
    }


def test_one_layer_each_gives_points_side_by_side():
    figure = draw_comparison(table(("a", 12, "x", 20.0), ("b", 12, "x", -3.0)))
    assert [line.get_xydata().tolist() for line in figure.axes[0].lines] == [[[0, 20]], [[1, -3]]]
    assert [text.get_text() for text in figure.legends[0].texts] == ["a, layer 12", "b, layer 12"]


def test_a_baseline_is_drawn_once_and_an_interval_as_a_band():
    cells = [(model, layer) for model in "ab" for layer in (1, 2)]
    rows = table(*((*cell, *method) for cell in cells for method in [("x", 7.0), ("mfs", 5.0)]))
    rows = rows.append_column("f1_low", [[6.0] * 8]).append_column("f1_high", [[9.0] * 8])
    figure = draw_comparison(rows)
    (panel,) = figure.axes
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a", "b", "mfs"]
    assert [set(line.get_ydata()) for line in panel.lines] == [{7}, {7}, {5}]
    assert [set(band.get_paths()[0].vertices[:, 1]) for band in panel.collections] == [{6, 9}] * 2


def test_a_baseline_that_differs_between_models_is_drawn_for_each():
    rows = table(("a", 1, "x", 7.0), ("a", 1, "mfs", 5.0), ("b", 1, "x", 6.0), ("b", 1, "mfs", 6.5))
    figure = draw_comparison(rows)
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert dict(
        zip(labels, (line.get_ydata()[0] for line in figure.axes[0].lines), strict=True)
    ) == {
        "a, layer 1, x": 7,
        "a, layer 1, mfs": 5,
        "b, layer 1, x": 6,
        "b, layer 1, mfs": 6.5,
    }


def test_a_baseline_without_a_score_is_not_drawn_at_zero():
    rows = table(("a", 1, "x", 7.0), ("a", 1, "mfs", 5.0)).append_column("mev", [[0.5, None]])
    figure = draw_comparison(rows)
    drawn = [[line.get_ydata()[0] for line in panel.lines] for panel in figure.axes]
    assert drawn == [[7, 5], [0.5]]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a, layer 1", "mfs"]


def test_rows_that_would_hide_each_other_are_refused():
    with pytest.raises(InputError, match="several rows for a, layer 1"):
        draw_comparison(table(("a", 1, "x", 1.0), ("a", 1, "x", 2.0)))


def test_names_are_drawn_as_text(tmp_path):
    name = r"_a$\nonsense{$b"
    rows = table((name, 1, "x", 1.0), (name, 2, "x", 2.0))
    save_figure(draw_comparison(rows), tmp_path / "f.svg")
    # As a formula it would not parse. An SVG gives each text in a comment.
    assert f"<!-- {name} -->" in (tmp_path / "f.svg").read_text()


def test_a_character_that_no_font_has_is_reported_once(tmp_path, caplog, recwarn):
    figure, (panel,) = panel_grid(1)
    # The first is in a font that comes with matplotlib, though not in its default one.
    panel.set_xlabel("\u2a0c\u29bf \U000e0fff")
    save_figure(figure, tmp_path / "f.png")
    (record,) = caplog.records
    assert "has \U000e0fff," in record.getMessage()
    assert not recwarn


@pytest.mark.parametrize(("name", "start"), [("f.PNG", b"\x89PNG"), ("f.pdf", b"%PDF")])
def test_the_extension_chooses_the_format(tmp_path, name, start):
    save_figure(panel_grid(1)[0], tmp_path / name)
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [start]


def test_bad_destinations(db, tmp_path):
    (tmp_path / "folder.png").mkdir()
    for path, message in [
        (tmp_path / "f.docx", "End it in"),
        (tmp_path / "gone" / "f.png", "no folder"),
        (tmp_path / "folder.png", "is a folder"),
        (db.path / "f.png", "inside a store"),
    ]:
        with pytest.raises(InputError, match=message):
            check_figure_path(path)


def test_drawing_leaves_matplotlib_as_it_was(tmp_path):
    script = """
import sys
from sensebase.output.figures import panel_grid, save_figure
assert "matplotlib" not in sys.modules
import matplotlib
before = dict(dict.items(matplotlib.rcParams))
save_figure(panel_grid(2)[0], sys.argv[1])
assert dict(dict.items(matplotlib.rcParams)) == before
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "f.png"], check=True)
