import numpy as np
import pytest
from conftest import SHARED, needs_shared
from hypothesis import given
from hypothesis import strategies as st

import spikedepth as sd
from spikedepth.events import voxel_grid, voxel_packet
from spikedepth.formats.event_files import write_events
from spikedepth.simulation.event_sensor import EventSensor

CLEAN = "0.5 3 1 1\n0.75 0 2 0\n"


def events_of(*rows):
    time_s, x, y, polarity = np.array(rows, float).T
    return sd.Events(time_s, x.astype(int), y.astype(int), polarity.astype(int))


def as_rows(events):
    return np.column_stack([events.time_s, events.x, events.y, events.polarity]).tolist()


def test_voxel_grid_by_hand():
    grid = voxel_grid(events_of((10, 0, 0, 1), (11.25, 1, 0, -1), (14, 2, 1, 1)), (2, 3))
    raw, places = np.array([1, -0.75, -0.25, 1]), ([0, 1, 2, 4], [0, 0, 0, 1], [0, 1, 1, 2])
    assert grid[places] == pytest.approx((raw - raw.mean()) / raw.std())
    assert np.count_nonzero(grid) == 4


def test_a_packet_splits_time_evenly_and_may_be_empty():
    events = events_of((0, 0, 0, 1), (0.5, 1, 0, 1), (1, 2, 0, 1))
    assert np.argwhere(voxel_packet(events, (1, 3))).tolist() == [[0, 0, 0], [10, 0, 1], [20, 0, 2]]
    assert voxel_packet(events[:0], (1, 3)).shape == (25, 1, 3)
    with pytest.raises(sd.SpikeDepthError, match="more than the frame"):
        voxel_packet(events, (1, 2))


def test_the_sensor_fires_at_each_threshold_and_keeps_its_level():
    def pictures(*logs):
        return np.exp(np.array(logs) - 1)[:, None] - 0.02

    sensor = EventSensor((1, 3), threshold=0.2, spread=0)
    first = sensor.expose(pictures([0, 0, 0], [0.5, 0.1, -0.32]), 1, 2)
    assert np.allclose(as_rows(first), [[1.4, 0, 0, 1], [1.625, 2, 0, -1], [1.8, 0, 0, 1]])
    second = sensor.expose(pictures([0.5, 0.1, -0.32], [0.5, 0.3, -0.32]), 2, 3)
    assert np.allclose(as_rows(second), [[2.5, 1, 0, 1]])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(" ", "\t"),
        "\ufefft,x,y,p\n" + CLEAN.replace(" ", ","),
        "x,y,p,t\n3,1,1,0.5\n0,2,0,0.75\n",
        "Time (s);Y;X;Polarity;Note\n0.5;1;3;1;ok\n0.75;2;0;0;ok\n",
        "240 180\n" + CLEAN.replace("2 0", "2 -1"),
        '# slider\n"0.5";"3";"1";"1"\n7.5e-1;0.0;2;0',
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "events.txt").write_bytes(text.encode())
    assert as_rows(sd.read_events(tmp_path / "events.txt")) == [[0.5, 3, 1, 1], [0.75, 0, 2, -1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3 1 1 0.5\n", "polarity"),
        (CLEAN + "0.1 0 0 1", "line 3 .* earlier"),
        ("0,5;3;1;1\n", "decimal points"),
        ("1000 3 1 1\n90000 3 1 1\n", "seconds"),
        ("0.5 99999 1 1\n", "pixel below"),
        ("t x y p\n", "no rows"),
        ("t x y p\nn/a 3 1 1\n" + CLEAN, "Line 2"),
        ("NaN 3 1 1\n" + CLEAN, "line 1 .* not finite"),
        (CLEAN + "#VALUE! 3 1 1\n", "Line 3"),
    ],
)
def test_ambiguous_text_names_its_cause(tmp_path, text, cause):
    (tmp_path / "events.txt").write_text(text)
    with pytest.raises(sd.SpikeDepthError, match=cause):
        sd.read_events(tmp_path / "events.txt")


@given(st.lists(st.tuples(st.integers(0, 10**12), st.integers(0, 999), st.integers(0, 999), st.booleans()), min_size=1))
def test_dense_files_round_trip(tmp_path_factory, rows):
    events = events_of(*((ns / 1e9, x, y, 2 * up - 1) for ns, x, y, up in sorted(rows)))
    write_events(path := tmp_path_factory.getbasetemp() / "events.npy", events)
    assert np.load(path)[:, 0].tolist() == sorted(row[0] for row in rows)
    assert as_rows(sd.read_events(path)) == as_rows(events)


@needs_shared
def test_real_events():
    events = sd.read_events(SHARED / "data/events/slider.txt")
    assert (len(events), events.extent, as_rows(events[:1])) == (20_000, (180, 240), [[0.003811, 96, 133, -1]])
